"""System programs that some tests need."""

import os
import shutil

import pytest


def program(name):
    """The program's path. Without it the test is skipped, except in CI, where it fails."""
    path = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
