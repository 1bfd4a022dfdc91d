"""What must never be cached, told from the text alone."""

from semcached.policy.read import Reading


def question_bypass(reading: Reading) -> str | None:
    """Why this question must go past the cache, or None."""
    return "identifier" if "@" in reading.text else None


def answer_refusal(question: str, answer: str) -> str | None:
    """Why this answer must not be stored, or None."""
    return None if answer.strip() else "empty_answer"
