"""Files as people save them: each gives the clean file's result, or names the line and the cause."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.errors import InvalidError, TooLargeError
from semcached.jobs.faq import read_items
from semcached.jobs.files import Source, text
from semcached.jobs.files.spreadsheet import csv_line, guard, unguard
from semcached.jobs.history import read_history
from semcached.jobs.pairs import read_pairs

CLEAN = [("Qual é o prazo?", "Três dias, “úteis”."), ("Où payer ?", "En ligne; 5 €.\n\nMerci.")]
TABLE = 'question,answer\nQual é o prazo?,"Três dias, “úteis”."\nOù payer ?,"En ligne; 5 €.\n\nMerci."\n'
BODY = TABLE.partition("\n")[2]
BLOCKS = "Q: Qual é o prazo?\nA: Três dias, “úteis”.\n\nQ: Où payer ?\nA: En ligne; 5 €.\n\nMerci.\n"
RECORDS = [{"question": question, "answer": answer} for question, answer in CLEAN]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(rows, separator=","):
    output = io.StringIO()
    csv.writer(output, delimiter=separator).writerows(rows)
    return output.getvalue()


def read(path, **options):
    items, document = read_items(Source(path, **options), "default")
    return [(item.question, item.answer) for item in items], document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "content"), [("f.csv", TABLE), ("f.txt", BLOCKS), ("f.jsonl", JSONL)])
def test_encodings_and_line_ends(write, name, content, encoding, newline):
    found, document = read(write(name, content.replace("\n", newline), encoding))
    assert found == CLEAN and not document.problems
    assert any("windows-1252" in note.text for note in document.notes) == (encoding == "cp1252")


SAME = {
    "semicolons.csv": table([("Pergunta", "Resposta"), *CLEAN], ";"),
    "french.CSV": table([(" QUESTION ", "Réponse"), *CLEAN], ";"),
    "unicode-text.txt": table([("Question", "Answer"), *CLEAN], "\t"),
    "title.csv": f"Questions,\nExported by the shop, in March\n,\n{TABLE}",
    "sep.csv": "sep=;\n" + table([("question", "answer"), *CLEAN], ";"),
    "blank-rows.csv": f"question,answer\n\n,\n  \n{BODY},\n",
    "joined.csv": f"question,answer\nquestion,answer\n{BODY}",
    "columns.csv": table([("id", "answer", "topic", "question", ""), *((1, a, "x", q, "") for q, a in CLEAN)]),
    "numbered.csv": table([("question", "answer"), *((f"{n}. {q}", a) for n, (q, a) in enumerate(CLEAN, 1))]),
    "fenced.csv": f"```csv\n{TABLE}```\n",
    "decomposed.csv": unicodedata.normalize("NFD", TABLE),
    "portuguese.txt": BLOCKS.replace("Q:", "P:").replace("A:", "R:"),
    "words.txt": BLOCKS.replace("Q:", "question :").replace("A:", "Réponse :"),
    "numbered.txt": BLOCKS.replace("Q:", "1. Q:").replace("A:", "   A:"),
    "dotted.txt": BLOCKS.replace("Q:", "Q1.").replace("A:", "A1."),
    "bold.md": BLOCKS.replace("Q:", "**Q:**").replace("A:", "**A**:"),
    "headings.md": "# FAQ\n\n" + BLOCKS.replace("Q:", "##").replace("A: ", "\n") + "\n## Contact\nWrite to us.",
    "titled.txt": "Our FAQ\n=======\n\n" + BLOCKS.replace("\nQ: Où", "\n# Français\n---\n\nQ: Où"),
    "double-spaced.txt": BLOCKS.replace("\nA: ", "\n\nA:\n"),
    "inline.txt": BLOCKS.replace("\nA: ", " A: "),
    "wrapped.txt": BLOCKS.replace("é o", "é\n   o"),
    "blocks.csv": BLOCKS,
    "array.json": json.dumps(RECORDS, indent=2),
    "records.txt": JSONL,
    "keys.jsonl": "// exported\n"
    + JSONL.replace('"question"', '"Pergunta"').replace('"answer"', '"id": 1, "resposta"'),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_faq_saved_another_way(write, name):
    found, document = read(write(name, SAME[name]))
    assert found == CLEAN and not document.problems


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.txt", "Hi, how do I pay?\n\nIs 1.5 kg too much?\n"),
        ("f.txt", "Frequent questions\n\n1. Hi, how do I pay?\n2)\tIs 1.5 kg too much?"),
        ("f.txt", "# comment\n- Hi, how do I pay?\n• Is 1.5 kg too much?"),
        ("f.txt", "Q: Hi, how do I pay?\nQ: Is 1.5 kg too much?"),
        ("f.csv", "Pergunta\nHi, how do I pay?\nIs 1.5 kg too much?"),
        ("f.csv", '"Hi, how do I pay?"\nIs 1.5 kg too much?'),
        ("f.json", '["Hi, how do I pay?", "Is 1.5 kg too much?"]'),
    ],
)
def test_bare_questions(write, name, content):
    assert read(write(name, content))[0] == [("Hi, how do I pay?", ""), ("Is 1.5 kg too much?", "")]


@pytest.mark.parametrize("content", ["Q: One?\n\nQ: Two?\nA: Yes.", "Q1: One?\nQ2: Two?\nA2: Yes."])
def test_a_question_set_apart_does_not_take_the_next_ones_answer(write, content):
    assert read(write("f.txt", content))[0] == [("One?", ""), ("Two?", "Yes.")]


def test_labels_inside_code_or_an_indented_passage_belong_to_the_answer(write):
    answer = "Like so:\n```\nQ: why?\n# a comment\n```\n    A: because\n\n# Steps\nA. First\nB. Second."
    assert read(write("f.txt", f"Q: How?\nQ: In what way?\nA: {answer}"))[0] == [
        ("How?", answer),
        ("In what way?", answer),
    ]


def test_an_unlabelled_question_after_an_answer_is_pointed_out(write):
    assert [note.line for note in read(write("f.txt", "Q: One?\nA: Yes.\n\nTwo?\n"))[1].notes] == [4]


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("f.csv", "question,answer\nFine?,Yes\nWhen?,Soon, we hope\n", 3, "more cells"),
        ("f.csv", "question,answer\nFine?,Yes\nand more of it\n", 3, "fewer cells"),
        ("f.csv", 'question,answer\nFine?,"Yes"\n\n,An answer\n', 4, "no question"),
        ("f.csv", "question,answer\nFine?,Yes\nWhen?,#NAME?\n", 3, "spreadsheet error"),
        ("f.csv", "question,answer,ttl\nFine?,Yes,\nWhen?,Soon,3.600\n", 3, "must be a number"),
        ("f.csv", "question,answer,profile\nFine?,Yes,default\nWhen?,Soon,other\n", 3, "profile 'other'"),
        ("f.txt", "A: Stray\nQ: Fine?\nA: Yes\n", 1, "no `Q:`"),
        ("f.txt", "Q: Fine?\nA: Yes\nQ: When?\nA: Soon\n\nA: Never\n", 6, "second answer"),
        ("f.txt", "Q: When?\nSoon.\nQ: Other?\n\nQ: Fine?\nA: Yes\n", 2, "neither"),
        ("f.txt", "Q: Fine?\nA: Yes\nQ: How?\nA: ```\nls\nQ: Lost?\nA: No", 4, "never closes"),
        ("f.jsonl", '{"question": "Fine?", "answer": "Yes"}\n{"question": "When?", "ans', 2, "not a JSON value"),
        ("f.jsonl", '{"question": "Fine?", "answer": "Yes"}\n{"question": "\\ud800"}', 2, "not a JSON value"),
        ("f.json", '[\n{"question": "Fine?",\n"answer": "Yes"},\n{"question": "?", "answer": {}}]', 4, "not text"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_read(write, name, content, line, cause):
    found, document = read(write(name, content))
    assert found == [("Fine?", "Yes")]
    assert [(problem.line, cause in problem.text) for problem in document.problems] == [(line, True)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.txt", b"", "holds no questions"),
        ("f.csv", b"question,answer\n", "holds no questions"),
        ("f.csv", b'question,answer\nOne?,"Yes\nTwo?,"No"\n', "line 2: a quote"),
        ("f.csv", b"One?,Yes\nTwo?,No\n", "no header"),
        ("f.csv", b"answer\nYes\n", "no header"),
        ("f.txt", b"One?\tYes\nTwo?\tNo\n", "no header"),
        ("f.csv", b"question,pergunta,answer\nOne?,Um?,Yes\n", "--column question=NAME"),
        ("f.xlsx", b"PK\x03\x04", "save it as CSV"),
        ("f.txt", "One?\nTwo?".encode("utf-16-le"), "--encoding"),
        ("f.txt", "One?\nOù?\n".encode() + "Été?".encode("cp1252"), "line 2"),
        ("f.txt", "Сколько стоит?".encode("cp1251"), "--encoding"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(write, name, content, cause):
    with pytest.raises(InvalidError, match=cause):
        read(write(name, content))


def test_an_encoding_and_columns_can_be_named(write):
    path = write("f.csv", "Тема;Текст\nСколько?;Пять\n", "cp1251")
    assert read(path, encoding="cp1251", columns={"question": "Тема", "answer": "Текст"})[0] == [("Сколько?", "Пять")]


def test_the_size_limit(write, monkeypatch):
    monkeypatch.setattr(text, "LARGEST_FILE", 10)
    with pytest.raises(TooLargeError):
        read(write("f.txt", BLOCKS))


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(st.text("'\"=+-@#1.e/ a\t\n,;"))
def test_a_cell_stays_text_and_reads_back(cell):
    (written,) = next(csv.reader(io.StringIO(csv_line([cell]))))
    assert not written.lstrip().startswith(("=", "+", "-", "@"))
    assert unguard(written) == cell.strip()


def test_a_quotation_is_not_taken_for_a_guard():
    assert unguard("'-r' means recursive") == guard("'-r' means recursive") == "'-r' means recursive"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(["f.txt", "f.csv", "f.jsonl", "f.md"]),
    st.lists(st.sampled_from([*'\n\n\t ,;"[]{}#?', "Q:", "A:", "```", "1. ", "question", "answer", "x", '"a":', "é"])),
)
def test_no_file_crashes_a_reader(tmp_path_factory, name, pieces):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("".join(pieces), "utf-8")
    for reader in (lambda s: read_items(s, "default"), lambda s: read_history(s, "default"), read_pairs):
        try:
            assert reader(Source(path))[0]
        except InvalidError as error:
            assert "\n" not in str(error)


def test_logged_chat_requests_in_each_format(write):
    user = {"role": "user", "content": "Why?"}
    said = {"role": "assistant", "content": "Because."}
    records = [
        {"model": "m", "messages": [user], "id": 1},
        {"model": "m", "messages": [user, said], "id": 2},
        {"request": {"messages": [user]}, "response": {"choices": [{"message": said, "finish_reason": "stop"}]}},
        {"request": {"messages": [user]}, "response": {"choices": [{"message": said, "finish_reason": "length"}]}},
        {"body": json.dumps({"system": "Be brief.", "messages": [user]})},
        {"model": "m", "prompt": "Why?", "response": "Because."},
        {"messages": [user, said, user]},
    ]
    history, document = read_history(Source(write("h.jsonl", "\n".join(map(json.dumps, records)))), "default")
    assert not document.problems
    assert [asked.question for asked in history[:-1]] == ["Why?"] * 6
    assert [asked.answer for asked in history[:-1]] == [None, "Because.", "Because.", "", None, "Because."]
    assert history[0].context == history[1].context != history[4].context
    assert history[-1].bypass == "earlier_turns"


def test_ambiguous_dates_are_not_guessed(write):
    history, document = read_history(Source(write("h.csv", "date,question\n01/02/2026,Why?\n")), "default")
    assert history[0].time is None and document.notes[0].line == 2


def test_pairs_labelled_in_other_words(write):
    content = "Pergunta 1;Pergunta 2;Mesma\nA?;B?;Sim\nA?;C?;NÃO\nA?;D?;different\nA?;E?;\nA?;F?;-1\nA?;C?;0\nA?;D?;1\n"
    pairs, document = read_pairs(Source(write("p.csv", content, "cp1252")))
    assert [(pair.b, pair.same) for pair in pairs] == [("B?", True), ("C?", False)]
    assert sorted(problem.line for problem in document.problems) == [4, 6]
