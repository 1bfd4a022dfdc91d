"""Every expected failure. Each message is one line, fit to show to a user."""


class SemcachedError(Exception):
    """`code` and `status` are how the API reports it."""

    code = "internal"
    status = 500


class InvalidError(SemcachedError):
    """A request, setting or file that the caller must correct."""

    code = "invalid"
    status = 400


class NotFoundError(SemcachedError):
    code = "not_found"
    status = 404


class TooLargeError(SemcachedError):
    code = "too_large"
    status = 413


class UnavailableError(SemcachedError):
    """The daemon, its store or the upstream model cannot be used just now."""

    code = "unavailable"
    status = 503


class LockedError(UnavailableError):
    """Another process owns the data directory or the socket."""

    code = "locked"


class ModelError(UnavailableError):
    """The encoder could not be fetched, built or loaded."""

    code = "model_unavailable"
