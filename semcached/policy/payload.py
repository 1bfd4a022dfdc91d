"""Tells a payload, whose content is the task, from a question."""

import re

from semcached.policy.normal import QUOTED, TECHNICAL, tidy
from semcached.policy.phrasebook import fold, pattern, words
from semcached.policy.wording.tokens import unaccented

LONGEST_MATCHED = 1000  # characters; a longer prompt is a payload
TASK_VERBS = words("translate") | words("rework")

_CODE = re.compile(
    r"""```|~~~
    | \{[^{}:;="(]*+[:;="(][^{}]*+\} | \{\s*+["\n] | \A\s*+\[.*\]\s*+\Z | \[\s*+["\[{]
    | </\w+> | <\w+[ ]\w+=" | <\?\w | \#include[ ]*[<"] | \#!/
    | \)[ ]?(?:\{|=>|;[ ]*$) | =[^=;\n]{1,80};
    | \b(?:def|fn|func|function)[ ]\w+\( | \blambda[ ]\w+: | \bfor[ ]\w+[ ]in[ ]\S{1,80}:
    | \b(?:SELECT[ ].{1,200}?[ ]FROM|INSERT[ ]INTO|UPDATE[ ]\w+[ ]SET|DELETE[ ]FROM|CREATE[ ]TABLE)[ ][a-z_]
    | \bselect[ ](?:\*|.{1,200}?[ ]from[ ]\w+[ ]where)[ ]
    | Traceback[ ]\(most""",
    re.VERBOSE | re.MULTILINE,
)
_LAYOUT = re.compile(
    r"""[:;{][ \r]*+\n[ \t]+\S                                  # an indented block
    | ^(?:[ ]*+(?:[-*•|>]|\d+[.)])[ ].*+(?:\n\s*+|\Z)){2}       # a list
    | \t.*+\n.*\S\t | \d[ \r]*+\n[ ]*+-?\d                      # a table
    | ^\w[\w ]{0,20}:\s(?s:.*)^\w[\w ]{0,20}:(?:\s|\Z)          # a form""",
    re.VERBOSE | re.MULTILINE,
)
# A colon that introduces something, unlike those in 10:30, https:// and std::vector.
_COLON = re.compile(r"(?<!:):(?![\d/:\\)(])|(?<![\d:]):(?=\d)|：")
_MATERIAL = re.compile(rf"{_COLON.pattern}|\n|(?={QUOTED.pattern})|\{{")
_INSTRUCTION = re.compile(r"((?:[^\W\d_]{1,20}+[ ,]*+){1,12}+)(?:: *+\r?\n?|(?=[\"“«]))")


def is_payload(prompt: str, tidied: str) -> bool:
    """For stripped prompts of up to `LONGEST_MATCHED` characters."""
    return (
        has_code(prompt)
        or has_code(tidied)
        or ("\n" in prompt and bool(_LAYOUT.search(prompt) or TECHNICAL.search(prompt)))
        or any(tidy(quotation) != quotation for quotation in QUOTED.findall(prompt) if quotation[0] != "«")
        or any(_sets_task(text) for text in {prompt, tidied})
        or _introduces_material(tidied)
    )


def has_code(text: str) -> bool:
    return _CODE.search(text) is not None


def asked_part(payload: str) -> str:
    """What a payload asks of the model, without its code or the text that it hands over to be worked on."""
    instruction = task_instruction(payload)
    return "\n".join(_ends(payload).split("```")[::2]) if instruction is None else instruction


def task_instruction(prompt: str) -> str | None:
    """What is left of a job on a text without that text, or None unless the prompt is clearly such a job."""
    ends = _ends(prompt)
    if '":' in ends and pattern("task_field").search(fold(ends)):
        return ""
    opening = _MATERIAL.split(ends.strip(), maxsplit=1)[0]
    folded = fold(opening)
    if translation := pattern("translation").search(folded):
        return folded[: translation.start()]
    return opening if pattern("task").search(folded) else None


def split_instruction(payload: str) -> tuple[str, str]:
    """An opening such as "Translate to French:" in a normal form, or "", and the rest as written."""
    if opening := _INSTRUCTION.match(payload):
        instruction = unaccented(opening[1].lower()).replace(",", " ").split()
        if all(word in words("instruction") or word in TASK_VERBS for word in instruction):
            return " ".join(instruction), payload[opening.end() :]
    return "", payload


def _ends(text: str) -> str:
    """A template puts its instruction and its question at either end of a long prompt."""
    half = LONGEST_MATCHED // 2
    return text if len(text) <= LONGEST_MATCHED else f"{text[:half]}\n{text[-half:]}"


def _sets_task(text: str) -> bool:
    opening, *material = _MATERIAL.split(text, maxsplit=1)
    return bool(
        pattern("task").search(fold(text)) or (material and pattern("task_before_material").search(fold(opening)))
    )


def _introduces_material(text: str) -> bool:
    """In any language, several words and a colon before something other than a question hand that thing over."""
    opening, *rest = _COLON.split(text, maxsplit=1)
    following = fold("".join(rest)).split()
    if not following or text.endswith("?") or following[0] in words("question_word"):
        return False
    return len(opening.split()) > 2 or not opening.isascii()
