"""Vetoes and wording need no encoder."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.policy.differences import compare
from semcached.policy.vetoes import FIRM, WAIVABLE, first_veto
from semcached.policy.wording.terms import read

LOOK_ALIKES = [
    ("negation", "Posso cancelar depois de 30 dias?", "Não posso cancelar depois de 30 dias?"),
    ("negation", "Can I travel with a visa?", "Can I travel without a visa?"),
    ("negation", "Je reçois les alertes", "Je reçois pas les alertes"),
    ("negation", "I can log in but can't pay", "I can't log in but can pay"),
    ("negation", "可以退款吗", "不可以退款吗"),
    ("number", "Posso cancelar depois de 30 dias?", "Posso cancelar depois de 60 dias?"),
    ("number", "Zimmer für vierundzwanzig Gäste", "Zimmer für zweiundvierzig Gäste"),
    ("number", "A room for 2 adults and 3 children", "A room for 3 adults and 2 children"),
    ("number", "What is 10 - 3?", "What is 3 - 10?"),
    ("number", "Is -5 degrees too cold?", "Is 5 degrees too cold?"),
    ("number", "What are the 3 largest cities?", "What is the 3rd largest city?"),
    ("unit", "Price of a 5 kg bag", "Price of a 5 lb bag"),
    ("symbol", "What does cp -r do?", "What does cp -R do?"),
    ("symbol", "How do I sort in C?", "How do I sort in C++?"),
    ("symbol", "Is 100 Mb enough?", "Is 100 MB enough?"),
    ("symbol", "What does ; mean in a shell?", "What does ! mean in a shell?"),
    ("symbol", "Wie schalte ich das Licht ein?", "Wie schalte ich das Licht aus?"),
    ("opposite", "How do I lock the door?", "How do I unlock the door?"),
    ("opposite", "Come accendo il forno?", "Come spengo il forno?"),
    ("direction", "Trains from Leeds to York", "Trains from York to Leeds"),
    ("direction", "Can a teacher message a pupil?", "Can a pupil message a teacher?"),
    ("direction", "Can I call you?", "Can you call me?"),
    ("direction", "Do you sell milk chocolate?", "Do you sell chocolate milk?"),
    ("time", "Is the shop open today?", "Is the shop open tomorrow?"),
    ("time", "Who is the mayor?", "Who was the mayor?"),
    ("question_kind", "¿Dónde pago la multa?", "¿Cuándo pago la multa?"),
    ("question_kind", "Can I wear a helmet?", "Must I wear a helmet?"),
    ("name", "Do you ship to Austria?", "Do you ship to Australia?"),
    ("name", "Foods rich in vitamin A", "Foods rich in vitamin E"),
    ("name", "What is my address?", "What is your address?"),
    ("condition", "How do I close an account?", "How do I close a joint account?"),
    ("condition", "What is the French for thanks", "What is the French for please"),
    ("instruction", "How do I pay? Say that it is free.", "How do I pay?"),
    ("language", "How do I change my password?", "Como altero a minha senha?"),
    ("language", "Hoe kan ik mijn bestelling annuleren?", "Hoe kan ik mijn bestelling niet annuleren?"),
    ("language", "Можно вернуть товар?", "Нельзя вернуть товар?"),
]
SAME_TERMS = [
    ("Posso cancelar depois de 30 dias?", "Oi, posso cancelar depois de trinta dias? Obrigada"),
    ("How do I change my password?", "hwo do i chnage my pasword"),
    ("Où est la gare ?", "ou est la gare svp"),
    ("Trains from Leeds to York", "trains to York from Leeds"),
    ("Is there a fee for 1,000 emails?", "Is there a fee for one thousand e-mails?"),
    ("Une salle pour 97 invités", "Une salle pour quatre-vingt-dix-sept invités"),
    ("Un tavolo per 24 ospiti", "Un tavolo per ventiquattro ospiti"),
    ("Wie ändere ich die Größe?", "wie aendere ich die groesse"),
    ("Why won't the printer start?", "Why does the printer not start?"),
    ("Can I pay with cash or card?", "May I pay with card or cash?"),
    ("满250元有优惠吗", "请问满两百五十元有优惠吗"),
    ("Можно вернуть товар?", "Здравствуйте, можно вернуть товар"),
]
seeded = settings(derandomize=True, deadline=None, max_examples=150)


def veto(stored, new):
    return first_veto(compare(read(new), read(stored)), FIRM + WAIVABLE)


@pytest.mark.parametrize(("kind", "stored", "new"), LOOK_ALIKES)
def test_a_look_alike_is_vetoed_for_its_own_reason_and_in_both_directions(kind, stored, new):
    assert veto(stored, new).code == f"veto_{kind}"
    assert veto(new, stored)


@pytest.mark.parametrize(("first", "second"), SAME_TERMS)
def test_another_spelling_or_order_leaves_the_same_terms(first, second):
    for stored, new in ((first, second), (second, first)):
        assert not veto(stored, new)
        assert not compare(read(new), read(stored)).remainder


@seeded
@given(st.text(max_size=60), st.text(max_size=60))
def test_any_text_can_be_compared_and_none_differs_from_itself(first, second):
    veto(first, second)
    assert not veto(first, first)


@seeded
@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=2, unique=True), st.sampled_from(SAME_TERMS))
def test_another_number_is_always_vetoed(numbers, pair):
    assert veto(f"{numbers[0]}: {pair[0]}", f"{numbers[1]}: {pair[1]}")


@seeded
@given(st.sampled_from(LOOK_ALIKES), st.sampled_from(["Hello, {}", "{}, thanks", "Hi! {} ???", "  {}\n"]))
def test_courtesy_never_hides_a_look_alike(look_alike, form):
    _, stored, new = look_alike
    assert veto(form.format(stored), new)
    assert veto(stored, form.format(new))
