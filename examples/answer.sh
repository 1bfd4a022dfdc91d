#!/bin/sh
# Stands in for a model or a retrieval pipeline: a question on standard input, its answer on standard output.
case $(cat) in
  *gift*) echo "Gift cards are sold under Gifts and never expire." ;;
  *invoice*) echo "Every order has an invoice to download under Orders." ;;
  *warranty*) echo "Products have a warranty of two years." ;;
  *) echo "I don't know." ;;
esac
