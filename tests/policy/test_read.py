"""The examples are model-written and model-labelled."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.policy import read as reader
from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)

ORDINARY = [
    "How do I reset my password?",
    "Can I pay with PayPal on my iPhone in the UK?",
    "What's the fee for a SEPA transfer, if any?",
    "Is there a student discount?",
    "Qual é o prazo de entrega para São Paulo?",
    "O frete é grátis acima de 200 reais?",
    "Où puis-je trouver l'horaire d'été ?",
    "À quelle heure ferme le magasin ?",
    "¿Cómo cambio mi contraseña?",
    "Wie kündige ich mein Abo?",
    "Perché il pagamento è stato rifiutato?",
    "Как сменить пароль?",
]
SAME = [
    ("How do I reset my password?", "how do i\treset my\n  password"),
    ("How do I reset my password?", "How do I reset my password ?!"),
    ("How do I reset my password?", "\ufeffHow do I re\u00adset my\u00a0password…"),
    ("Where's the office?", "Where’s the ofﬁce？"),
    ("¿Cuánto cuesta?", "cuánto cuesta"),
    ("ＶＰＮの設定方法は？", "vpnの設定方法は"),
    ("What is C++?", "what is C++"),
    ("What is C#?", "what is C#"),
    ("What is 5!?", "what is 5!"),
    ("Can I return it after 30?", "can I return it after 30."),
    ("What does ls -R do?", "what does ls -R do"),
    ("What does “pending” mean?", 'what does "pending" mean'),
    ("E-mail não chega", "e-mail não chega"),
    ("Translate to French: Good morning", "  translate to  french:\nGood morning\n"),
]
DIFFERENT = [
    ("what does ls -r do", "what does ls -R do"),
    ("what does grep -i Foo match", "what does grep -i foo match"),
    ("what does dir /s do", "what does dir /S do"),
    ("what is C", "what is C++"),
    ("what is C#", "what is C"),
    ("what is 5!", "what is 5"),
    ("what is 5!!", "what is 5!"),
    ("simplify (n+1)!", "simplify (n+1)"),
    ("expand n!", "expand n"),
    ("derivative of x²", "derivative of x2"),
    ("what is ½ of 8", "what is 1⁄2 of 8"),
    ("is 5 mW a lot", "is 5 MW a lot"),
    ("is 5mW a lot", "is 5MW a lot"),
    ("is 100 Mb enough", "is 100 MB enough"),
    ("is 50 Mbps fast", "is 50 MBps fast"),
    ("how much is 5m", "how much is 5M"),
    ("what is g in physics", "what is G in physics"),
    ("what does o do in vim", "what does O do in vim"),
    ("is CO toxic", "is Co toxic"),
    ("can you ship to US", "can you ship to us"),
    ("where to buy Polish remover", "where to buy polish remover"),
    ("meaning of $?", "meaning of $!"),
    ("meaning of $?", "meaning of $"),
    ("what is ??", "what is !!"),
    ("round 0.999...", "round 0.999"),
    ("determinant of\n1 2\n3 4", "determinant of\n1 2 3\n4"),
    ("explain .*?", "explain .*"),
    ("explain cd ..", "explain cd ."),
    ("explain git add .", "explain git add"),
    (r"what does \d match", r"what does \D match"),
    ("what is %m in strftime", "what is %M in strftime"),
    ("explain toString", "explain ToString"),
    ("what is at https://x.org/aB", "what is at https://x.org/ab"),
    ("is aB3dE a strong password", "is ab3de a strong password"),
    ("was sind die Maße", "was sind die Masse"),
    ("o que é avô", "o que é avó"),
    ("what does 👍 mean", "what does 👎 mean"),
    ("?", "!"),
    ('what does "Hello" print', 'what does "hello" print'),
    ("how long is 'a  b'", "how long is 'a b'"),
    ("what does `Foo` return", "what does `foo` return"),
    ("md5 of Hello", "md5 of hello"),
    ("Translate to French: Let's eat.", "Translate to French: Let's eat?"),
    ("Translate to French: hello", "Translate to German: hello"),
    ("Proofread dear John: thanks", "Proofread Dear John: thanks"),
    ("if x:\n    a()\n    b()", "if x:\n    a()\nb()"),
    ("fix this:\n  a\n  b", "fix this:\na\n  b"),
    ('{"a": 1}', '{"a": "1"}'),
    ('{"a": 1}', '{"a": 1.0}'),
    ('{"a": 1}', '{"a": true}'),
    ('{"a": null}', "{}"),
    ('{"a": []}', '{"a": {}}'),
    ('{"a": 9007199254740993}', '{"a": 9007199254740992}'),
    ('{"a": 0.10000000000000000001}', '{"a": 0.1}'),
    ('{"a": 1e999}', '{"a": 2e999}'),
    ('{"a": NaN}', '{"a": null}'),
    ('{"a": [1, 2]}', '{"a": [2, 1]}'),
    ('{"a": 1, "a": 2}', '{"a": 2}'),
    ('{"a": 1, "a": 2}', '{"a": 2, "a": 1}'),
    ('{"a": {"b": 1}}', '{"a.b": 1}'),
    ('{"a": "x  y"}', '{"a": "x y"}'),
    ('{"a": "X"}', '{"a": "x"}'),
    ('{"a": "\\ud800"}', '{"a": "\\ud801"}'),
    ('Sum {"a": 1} then stop', 'Sum {"a": 1} then double'),
    ('print({"a": 1, "b": 2})', 'print({"b": 2, "a": 1})'),
    ('```python\nd = {"a": 1, "b": 2}\n```', '```python\nd = {"b": 2, "a": 1}\n```'),
    ('What is the first key of {"a": 1, "b": 2}', 'What is the first key of {"b": 2, "a": 1}'),
]
PAYLOADS = [
    '{"text": "hi"}',
    "[1, 2, 3]",
    'Is this valid? {"a": 1',
    "```\nx\n```",
    "def f(x): return x",
    "why does int x = 1; fail",
    "SELECT name FROM users WHERE id = 3",
    "what does <b>hi</b> show",
    "Translate good morning into French",
    "Hi, could you please summarise the meeting notes I pasted",
    "The shop is shut. Translate that into Spanish.",
    "How do you say thank you in Japanese?",
    "make this friendlier: send the file",
    'fix "me and him goes"',
    "Context: returns are free.\nQuestion: are returns free?",
    "Rank these\n- apples\n- pears",
    "Traduza para o inglês bom dia",
    "Pode reescrever isso de forma mais educada",
    "Peux-tu traduire bonne nuit en italien ?",
    "Résume ce texte en une phrase",
    "Traduce al francés: ¿dónde estás?",
    "Fasse den Artikel kurz zusammen",
    "Kannst du guten Abend ins Spanische übersetzen?",
    "Riassumi il testo in due righe",
    "Переведи на английский доброе утро",
    "把早上好翻译成英文",
    "Tafsiri kwa Kiingereza: habari za asubuhi",
    "word " * 300,
]
QUESTIONS = [
    *ORDINARY,
    "How do I translate a page in Chrome?",
    "How do I write a good resume?",
    "Resume a paused subscription",
    'How do I fix "permission denied"?',
    "What does `ls -R` do?",
    "Quick question: do you ship to Norway?",
    "I have a question: how do I cancel",
    "python: read a file line by line",
    "Are you open at 10:30 on Sundays",
    "Hi,\n\nHow do I cancel?\n\nThanks",
    "Can I select a seat from the app?",
    "what does == do in javascript",
    "Convert 5 miles to km",
    "Que signifie « en attente » ?",
]


@pytest.mark.parametrize("question", ORDINARY)
def test_case_spacing_form_and_closing_do_not_count(question):
    bare = question.rstrip("? ")
    variants = [question.lower(), question.upper(), f"  {question}\n", question.replace(" ", "   "), bare, f"{bare}!"]
    variants += [f"{bare}.", f"{bare} ???", unicodedata.normalize("NFD", question)]
    assert {read(variant).key for variant in variants} == {read(question).key}


@pytest.mark.parametrize(("one", "other"), SAME)
def test_same_key(one, other):
    assert read(one).key == read(other).key


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_what_can_carry_meaning_is_kept(one, other):
    assert read(one).key != read(other).key


@pytest.mark.parametrize("prompt", PAYLOADS)
def test_payload(prompt):
    assert read(prompt)[::2] == (prompt, True)


@pytest.mark.parametrize("prompt", QUESTIONS)
def test_question(prompt):
    assert not read(prompt).payload


def test_the_text_is_tidied_and_keeps_its_case():
    assert read("  Onde  fica a Se\u0301 ?\n").text == "Onde fica a Sé ?"


@pytest.mark.parametrize("blank", ["", " \n\t", "\u200b\u00a0", " " * 5000, "\u200b" * 5000])
def test_a_blank_prompt_has_no_key(blank):
    assert read(blank).key == ""


def test_a_payloads_key_cannot_be_typed_as_a_question():
    key = read('{"a": 1}').key
    assert read(key).key != key


def test_requests_in_one_template_share_nothing():
    requests = [{"text": f"Line {n}", "targetLanguage": language} for n in range(199) for language in ("zh", "fr")]
    assert len({read(json.dumps(request)).key for request in requests}) == len(requests)


def test_a_long_common_opening_does_not_make_prompts_equal():
    opening = "Returns are free within a month. " * 200
    assert read(opening + "Can I return it?").key != read(opening + "Can I keep it?").key


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(
    json_values,
    st.sampled_from(["%s", "Translate the values:\n%s\nBe brief.", "```json\n%s\n```", "Sum <input>%s</input>"]),
)
def test_json_hits_whatever_its_spacing_order_or_escapes(value, frame):
    compact = json.dumps({"z": value, "a": "é/"}, separators=(",", ":"), ensure_ascii=False)
    spread = json.dumps({"z": value, "a": "é/"}, indent=3, sort_keys=True)
    assert read(frame % compact).key == read(frame % spread).key


@seeded
@given(json_values, json_values)
def test_json_with_other_content_misses(one, other):
    texts = [json.dumps({"a": value}, sort_keys=True) for value in (one, other)]
    assert (read(texts[0]).key == read(texts[1]).key) == (texts[0] == texts[1])


def test_a_long_json_prompt_is_read_as_its_compact_form_is():
    value = {"rows": [[n] for n in range(100)]}
    assert read(json.dumps(value, indent=8)).key == read(json.dumps(value)).key


@pytest.mark.parametrize(
    ("fields", "ignored"),
    [
        (["id"], {"top", "meta", "item"}),
        (["$.id"], {"top"}),
        (["meta.id"], {"meta"}),
        (["items[*].id", "/meta/id"], {"meta", "item"}),
        (["absent.id", "items.9.id"], set()),
    ],
)
def test_volatile_fields(fields, ignored):
    def key(top=0, meta=0, item=0, text=0):
        prompt = json.dumps({"id": top, "meta": {"id": meta}, "items": [{"id": item}], "text": text})
        return read(prompt, volatile_fields=fields).key

    assert {place for place in ("top", "meta", "item", "text") if key(**{place: 1}) == key()} == ignored


@pytest.mark.parametrize("path", ["turns[-1].text", "$.turns[0].text", "turns.0.text", "/turns/0/text"])
def test_a_question_at_a_path(path):
    def reading(question, documents="A", request=1):
        prompt = json.dumps({"documents": documents, "turns": [{"text": question}], "request": request})
        return read(f"Answer this: {prompt}", question_path=path, volatile_fields=["request"])

    first = reading(" Can I  cancel?")
    assert first[:3] == ("Can I cancel?", "can i cancel", False)
    assert first.rest == reading("Is it free?", request=2).rest != reading("Can I cancel?", documents="B").rest
    assert reading("Translate: hi").payload


@pytest.mark.parametrize(
    "pattern", [r"Question: (.*)", r"(?s)(Context).*Question: (?P<question>.*?)\n", r"(?s).*n: (.*)\n"]
)
def test_a_question_by_pattern(pattern):
    def reading(question, context="A", closing="Answer:"):
        return read(
            f"Context: {context}\nQuestion: Example?\nQuestion: {question}\n{closing}", question_pattern=pattern
        )

    first = reading("Can I cancel?")
    assert first[:3] == ("Can I cancel?", "can i cancel", False)
    assert first.rest == reading("Is it free?").rest
    assert len({first.rest, reading("Why?", context="B").rest, reading("Why?", closing="In French:").rest}) == 3


@pytest.mark.parametrize(
    "prompt", ["Can I cancel?", '{"q": 3}', '{"q": " "}', '{"q": "a", "q": "b"}', '{"q": "\\ud800"}', "Q: "]
)
def test_a_prompt_that_does_not_fit_is_read_whole(prompt):
    assert read(prompt, question_path="q", question_pattern="Q:(.*)") == read(prompt)


PIECES = [
    *"aAIOéßİ5xX \n\t?!.,:;'\"`-{}[]()=“”¿\u0301\u200b\u00a0ﬁ：",
    "translate ",
    "fix ",
    "the following ",
    "Q: ",
    '{"q": "',
    '"}',
    "is",
]
prompts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text(max_size=30)


@settings(seeded, max_examples=1500)
@given(prompts, st.sampled_from([{}, {"question_path": "q"}, {"question_pattern": "Q: (.*)"}]))
def test_reading_the_text_gives_the_key_again(prompt, template):
    reading = read(prompt, **template)
    for again in (read(reading.text, **template), read(reading.text)):
        assert (again.key, again.payload) == (reading.key, reading.payload)


@seeded
@given(
    st.lists(st.sampled_from([*PIECES, *" ".join(QUESTIONS + PAYLOADS[:-1]).split()]), min_size=1, max_size=4),
    st.sampled_from(["", "?", " ?", "."]),
)
def test_the_short_cut_for_plain_questions_changes_nothing(terms, closing):
    prompt = " ".join(terms) + closing
    assert read(prompt) == reader._read_whole(prompt, ())


@pytest.mark.parametrize("prompt", [*QUESTIONS, *PAYLOADS, *(prompt for pair in DIFFERENT for prompt in pair)])
def test_the_short_cut_agrees_on_every_example(prompt):
    assert read(prompt) == reader._read_whole(prompt, ())


@pytest.mark.parametrize(
    "unit",
    [
        "[",
        '{"a":',
        '{"a" ',
        '["',
        "[1]\n",
        "{",
        "“",
        "'a ",
        " \n",
        "a@",
        "1 ",
        "4",
        ":",
        "SELECT ",
        "```",
        "eyJ",
        "\ud800",
        "<think>",
    ],
)
@pytest.mark.parametrize("opening", ["", '{"a": 1} {'])
def test_a_megabyte_of_anything_is_read(opening, unit):
    """Quadratic work at this size would never finish."""
    text = opening + unit * (2**20 // len(unit)) + "x"
    reading = read(text, question_path="a.a", question_pattern=r"(?s)(.*)Answer:", volatile_fields=["id"])
    assert reading.key
    question_bypass(reading)
    answer_refusal(text, text)


@pytest.mark.parametrize("depth", [60, 400, 900, 100_000])
def test_deep_json_keeps_its_content(depth):
    one, other = (read('{"a":' * depth + leaf + "}" * depth, volatile_fields=["id"]) for leaf in "12")
    assert one.payload
    assert one.key != other.key
