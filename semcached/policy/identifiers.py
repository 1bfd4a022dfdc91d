"""Finds what identifies a person or one of their records, by shape where it can, so that any language works."""

import re
from functools import cache

from semcached.policy.phrasebook import fold, pattern, words

# Each expression opens with a character class, which lets a search skip through a long payload.
_DOMAIN = re.compile(r"@(?<=[\w+-]@)(?!\dx\.)(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2}")
_MAILBOX = re.compile(r"[\w.+-]+$")
_CARD = re.compile(
    r"[2-6](?<![\w.][2-6])(?:\d{12,18}|\d{3}(?:[ -]\d{4,6}){2,3}(?:[ -]\d{1,3})?)(?![\w]|\.\d)", re.ASCII
)
_IBAN = re.compile(r"[A-Z](?<!\w[A-Z])[A-Z]\d\d(?: ?[A-Z\d]{4}){2}(?: ?\d{4}){1,5}", re.ASCII)
_NUMERIC_ID = re.compile(
    r"""\d(?<![\w.-]\d)(?:
      \d\d\.\d{3}\.\d{3}-\d\d                     # Brazil: CPF
    | \d\.\d{3}\.\d{3}/\d{4}-\d\d                 # Brazil: CNPJ
    | \d\d-\d\d-\d{4}                             # United States: social security
    | \d{7}-?[A-HJ-NP-TV-Z]                       # Spain: DNI
    | \d?\.\d{3}\.\d{3}-[\dK]                     # Chile: RUT
    | (?:[ ]\d\d){3}(?:[ ]\d{3}){2}               # France: social security
    | \d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]     # China: resident identity
    | (?<!\d[ ]\d)\d{3}(?:[ -]\d{4}){3}(?![ ]\d)  # set out like a card, whatever its check digit
    )(?![\w-])""",
    re.VERBOSE | re.ASCII,
)
_LETTERED_ID = re.compile(
    r"""[A-Z](?<!\w[A-Z])(?:
      [A-Z]{5}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z] # Italy: codice fiscale
    | [A-Z][ ]?\d\d[ ]?\d\d[ ]?\d\d[ ]?[A-D]      # United Kingdom: national insurance
    | [A-Z]{3}\d{6}[HM][A-Z]{5}\w\d               # Mexico: CURP
    | (?<=A)KIA[A-Z\d]{16}                        # AWS access key
    )(?!\w)""",
    re.VERBOSE | re.ASCII,
)
_PHONE = re.compile(r"\+(?<![\w)]\+)[1-9]\d{0,2}[ .-]?\(?\d(?:[ .)-]{0,2}\d){7,11}(?!\d)")
_SECRETS = (r"sk-(?<!\wsk-)[\w-]{20}", r"gh[pos]_\w{30}", r"eyJ[\w-]{10,200}+\.eyJ", r"PRIVATE KEY-----")
_PRIVATE_SHAPES = (_NUMERIC_ID, _LETTERED_ID, _IBAN, _PHONE, *map(re.compile, _SECRETS))

_NUMBERED = re.compile(r"(?<![A-Za-z\d])[A-Za-z\d]++(?:[-./][A-Za-z\d]++)*+")
_LOCAL_PHONE = re.compile(r"\(\d{2,3}\) ?\d{3,5}[ -]\d{4}|(?<!\d)0\d(?:[ .]\d\d){4}|(?<!\d)0\d{2,4} \d{3,4} ?\d{3,4}")
_PUBLIC_SHAPE = re.compile(
    r"""0x\w+ | \d+(?:\.\d+)+ | \d+0{3} | \d{4}[-/]\d\d?[-/]\d\d?(?:T\d+)? | \d\d?[-/]\d\d?[-/]\d{2,4}
    | \d\d?[-/]\d{1,4} | (?:19|20)\d\d[-/]\d{4} | \d{5}-\d{3,4} | \d+x\d+ | 0800\S* | (?:1-)?8(\d)\1-\S+""",
    re.VERBOSE,
)
_REFERENCE_SHAPE = re.compile(r"[A-Z]{2,5}-(?:[A-Z\d]+-)*\d{5,}|[A-Z]{3,5}-\d{4}(?<!00)")
_YEAR_OR_AMOUNT = re.compile(r"(?:19|20)\d\d|\d+00|\d+\.\d\d?")
_OPERATOR = re.compile(r"\d ?[*+×÷^%=] ?\d|\d [-/x] \d")


def has_private_identifier(text: str) -> bool:
    """An e-mail address, a card, account, tax or telephone number, or a secret key. Linear in the text's length."""
    if "@" in text and any(_is_personal_address(text, domain.start()) for domain in _DOMAIN.finditer(text)):
        return True
    return any(shape.search(text) for shape in _PRIVATE_SHAPES) or has_card_number(text)


def has_card_number(text: str) -> bool:
    return any(_passes_luhn(number[0]) for number in _CARD.finditer(text))


def has_reference(text: str, *, labelled_only: bool) -> bool:
    """The number of an order, a ticket or the like, known by its label or else by its shape. For short texts."""
    by_shape = not (labelled_only or _OPERATOR.search(text) or pattern("arithmetic").search(fold(text)))
    if by_shape and _LOCAL_PHONE.search(text):
        return True
    return any(_is_reference(token, by_shape) for token in _NUMBERED.finditer(text) if not token[0].isalpha())


def _is_personal_address(text: str, at: int) -> bool:
    mailbox = _MAILBOX.search(text[max(at - 24, 0) : at])
    return mailbox is not None and mailbox[0].lower() not in words("role_mailbox")


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return len(digits) > 12 and (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _is_reference(token: re.Match[str], by_shape: bool) -> bool:
    text, number = token.string, token[0]
    digits = sum(map(str.isdigit, number))
    if digits < 2:
        return False
    before = " ".join(fold(text[max(token.start() - 60, 0) : token.start()].replace("#", " # ")).split())
    if _public_label().search(before) or pattern("public_label").match(fold(number).rstrip("0123456789")):
        return False
    if before.endswith(("$", "£", "€")) or pattern("quantity").match(fold(text[token.end() : token.end() + 20])):
        return False
    label = _record_label().search(before)
    if label and label["marked"]:
        return True
    if _PUBLIC_SHAPE.fullmatch(number):
        return False
    if label:
        is_code = number.isupper() and len(number) > 5
        return (is_code or digits > 3) and not _YEAR_OR_AMOUNT.fullmatch(number)
    marked = before.endswith(("#", "№")) and number.isdigit() and digits in (4, 5, 7)  # six are a colour
    return by_shape and (marked or digits > 7 or bool(_REFERENCE_SHAPE.fullmatch(number)))


@cache
def _record_label() -> re.Pattern[str]:
    label, marker, linking = (pattern(name).pattern for name in ("record_label", "number_label", "linking"))
    return re.compile(rf"{label}(?P<marked>(?: (?:{marker}|[#№]))+)?(?: {linking})?$")


@cache
def _public_label() -> re.Pattern[str]:
    return re.compile(rf"{pattern('public_label').pattern}(?: (?:{pattern('number_label').pattern}|#))?$")
