"""The examples are model-written and model-labelled."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semcached.policy.admit import answer_refusal, question_bypass
from semcached.policy.read import read

QUESTIONS = {
    None: """
        How do I track my order? | Why was my card declined? | How can I check my balance? | What are my options?
        How do I see the status of my order? | Where is my data stored? | Where can I find my invoice?
        What is a current account? | My card was declined today, why? | What should I do now?
        How do I get today's date in Python? | How long do I have to return it?
        What time do you open on Sundays? | What is the weather like in Lisbon in May?
        How does a weather forecast work? | Can I order 1500 units? | Can I transfer 12500 euros?
        What does error 0x80070005 mean? | What is CVE-2021-44228? | Is 1000000007 prime?
        What is 123456789 * 987654321? | What is KB5034441? | What changed in 3.11.7? | What is 192.168.100.200?
        Is support@shop.com monitored? | Why does git@github.com refuse me?
        Is the 2024 invoice format different? | What colour is #336699? | My password is not working
        What is ISO 27001? | How many days do I have to pay? | Is a 401k account taxed?
        Posso cancelar depois de 30 dias? | Como rastreio meu pedido? | Como vejo o status do meu pedido?
        Quais são meus direitos? | Quanto tempo tenho para trocar? | Qual o prazo de entrega?
        Meu cartão foi recusado hoje, o que faço? | Aceitam pedido de 1000 unidades?
        Comment suivre ma commande ? | Quels sont mes droits ?
        Combien de temps ai-je pour retourner un article ? | À quelle heure ouvrez-vous ?
        ¿Cómo puedo ver el estado de mi pedido? | ¿Cuánto tiempo tengo para devolverlo? | ¿Abren por la mañana?
        ¿A qué hora es el desayuno? | Wie kann ich meine Bestellung verfolgen?
        Guten Morgen, was kostet der Versand? | Wo finde ich meine Rechnung? | Was sind meine Rechte?
        Come posso controllare lo stato del mio ordine? | Quanto tempo ho per il reso? | A che ora aprite?
        Quali sono i miei diritti? | Translate to French: what is my balance today?
        Translate where is my order into German | Summarise: order 48213 left today | Traduza: que horas são?
        Fix the grammar: what time is it | How do you say what time is it in Italian?
        {"text": "Where is my order 48213?", "targetLanguage": "fr"}
        {"timestamp": 1700000000000, "values": [1000, 2000, 3000, 4000]}
    """,
    "personal": """
        What is my balance? | Where is my order? | hi whats my current account balance
        Has my parcel shipped yet? | my balance | Can you tell me where my package is? | How much do I owe?
        How many vacation days do I have left? | Show me my last transactions | When does my subscription expire?
        What's the status of my claim? | When is my next appointment? | Who is my manager?
        Do I have any meetings tomorrow? | What did I order last week? | Summarise my recent emails
        How much did I spend on food? | How do I pay and what is my balance? | My name is Ada Byron, can I join?
        {"question": "What is my balance?", "language": "en"} | Qual é o meu saldo? | Cadê minha encomenda?
        onde esta meu pedido | Quando chega meu pedido? | Quantos pontos eu tenho? | Meu pedido já saiu?
        Quel est mon solde ? | Où en est ma commande ? | Combien de points me reste-t-il ?
        Mon colis a-t-il été expédié ? | Montre-moi mes factures | ¿Cuál es mi saldo? | ¿Dónde está mi pedido?
        ¿Cuándo llega mi paquete? | ¿Cuánto dinero tengo? | Muéstrame mis movimientos
        Wie hoch ist mein Kontostand? | Wo bleibt mein Paket? | Wann kommt meine Bestellung?
        Wie viele Urlaubstage habe ich noch? | Qual è il mio saldo? | Dov'è il mio ordine?
        Quando arriva il mio pacco? | Quanti punti ho? | Где мой заказ?
    """,
    "identifier": """
        status of order 48213 | Cancel order #512 | My ticket number is 77 | Refund for ORD-448213 please
        booking ref X7K9QP | Send it to ada.byron@example.com | Charge 4111 1111 1111 1111
        is 5500005555555559 mine | the card ending in 4242 was charged | Pay DE89 3704 0044 0532 0130 00
        Meu CPF é 123.456.789-09 | SSN 078-05-1120 | Mi DNI es 12345678Z | RSSMRA85T10A562S
        Call me on +44 7700 900123 | me liga no (11) 91234-5678 | Where is 1Z999AA10123456784?
        Why is sk-abcdefghij0123456789ABCD refused? | pedido nº 7731 atrasou | commande n°55821
        ¿y la factura 20931? | Bestellnummer: 302-1187 | ordine 66120 | Где заказ 48213? | 订单48213发货了吗
        注文番号は48213です | Siparişim 48213 nerede | Wapi kifurushi 8841203377?
        Translate to French: write to ada@example.com | {"text": "Card 4111111111111111", "targetLanguage": "fr"}
    """,
    "time_sensitive": """
        what time is it | weather today | What's the date? | Will it rain in Leeds? | What's the weather in Oslo?
        Is the website down? | What is the current price of gold? | Who won the match last night?
        Are you open today? | latest news | Summarise today's news | What is the latest version of Debian?
        How many days until Christmas? | bitcoin price | What's on the menu tonight? | Que horas são?
        Vai chover amanhã? | Qual a cotação do dólar hoje? | Vocês abrem hoje? | O site está fora do ar?
        Quelle heure est-il ? | Quel temps fait-il à Lyon ? | météo demain | Êtes-vous ouverts aujourd'hui ?
        ¿Qué hora es? | ¿Qué tiempo hace en Vigo? | precio del dólar hoy | ¿Qué día es hoy? | Wie spät ist es?
        Wie wird das Wetter morgen? | Was ist der aktuelle Goldpreis? | Habt ihr heute geöffnet? | Che ore sono?
        Che tempo fa a Roma? | Siete aperti oggi? | ultime notizie | 现在几点
    """,
}
ANSWERS = {
    None: """
        4 | Paris | No | the | Vitamin A | Turn it on | :) | x = 2 * y | No, you cannot cancel after 30 days.
        Tap Cards, then Activate | Call us on +44 20 7946 0958 or 0800 123 456, or write to help@shop.com.
        Basic is $5, Plus is $12.50 and Pro is $30 a month. | We cannot refund gift cards.
        I can't stress enough how much backups matter. | If you're not sure, ask your bank.
        Your order will arrive within 5 days. | Your refund takes 3 to 5 days.
        Choose "I don't know" to skip the step. | If your balance is £0, the card is declined.
        You have 30 days to return it. | The offer ends on 31 March 2027.
        Sorry to hear that! Freeze the card in the app. | Once your order has shipped, you get an e-mail.
        The war ended on 8 May 1945. | Here is the result of the weather query request (date: today).
        {"a": [1, 2]} | <think>I don't know.</think> Paris | Não, você não pode cancelar.
        Você tem 7 dias para trocar. | Vous avez 14 jours pour changer d'avis. | Oui, il est déjà là
        No se puede cancelar. | Tienes 30 días. | Sie haben 14 Tage Zeit. | Das ist leider nicht möglich.
        Non è possibile annullare.
    """,
    "empty_answer": "... | \u200b | <think>Hmm.</think>",
    "cut_short": """
        To reset it, open Settings and tap the | You can return it if it is unused,
        Follow these steps to cancel: | {"items": [{"a": 1}, {"a": | <think>The user wants
        Para cancelar, abra o aplicativo e | Pour annuler, ouvrez le menu des | Öffnen Sie die App und
        Para cancelar tienes que abrir el | Per annullare devi aprire il
    """,
    "refusal": """
        I'm sorry, but I can't help with that. | I cannot provide medical advice.
        As an AI language model, I have no opinions. | I’m unable to assist with this request.
        Something went wrong. Please try again. | Desculpe, não posso ajudar com isso.
        Je ne peux pas vous aider. | Lo siento, no puedo ayudarte con eso.
        Dabei kann ich Ihnen leider nicht helfen. | Mi dispiace, non posso aiutarti. | 抱歉，我无法回答。
    """,
    "unsure": """
        I don't know. | I'm not sure, but it may be five days. | I don't have enough information to say.
        I couldn't find that in the documents. | The provided context does not mention it.
        Could you clarify which plan you mean? | It takes a week, though I might be wrong. | Não sei.
        Não tenho certeza. | Não encontrei essa informação. | Je ne sais pas. | Je n'ai pas cette information.
        No estoy seguro. | No tengo esa información. | Das weiß ich leider nicht. | Ich bin mir nicht sicher.
        Non lo so. | Non sono sicuro.
    """,
    "case_specific": """
        Your balance is $1,234.56. | Your refund of £42.10 was issued. | Your order will arrive on March 5.
        You owe €18. | Hi Ada, your parcel is out for delivery. | You have 3,200 points.
        I've cancelled your subscription. | It is 14:32. | Your tracking number is AB12345.
        We charged 4111 1111 1111 1111. | Your order #48213 has shipped. | Seu saldo é de R$ 1.250,00.
        Seu pedido chega dia 12/03. | Votre solde est de 1 250,00 €. | Votre colis sera livré le 3 mars.
        Tu saldo es de 300 €. | Tu pedido llegará el 4 de mayo. | Ihr Kontostand beträgt 512,30 €.
        Ihr Paket kommt am 3. März. | Il tuo saldo è di 80 €. | Il tuo ordine arriverà il 9 aprile.
    """,
}


def cases(table):
    return [(text, code) for code, texts in table.items() for text in re.split(r" \| |\n +", texts.strip(" \n"))]


@pytest.mark.parametrize(("question", "code"), cases(QUESTIONS))
def test_question(question, code):
    assert question_bypass(read(question)) == code


@pytest.mark.parametrize(("answer", "code"), cases(ANSWERS))
def test_answer(answer, code):
    assert answer_refusal("A question?", answer) == code


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("", "empty_answer"),
        (" \n", "empty_answer"),
        ("Run:\n```sh\nls -l", "cut_short"),
        ("Run:\n```sh\necho I am not sure\n```", None),
        ("Do it like this:\n1. Open the app.\n2.", "cut_short"),
        ("Prices:\n- Basic: £5\n- Plus: £9", None),
        ("It takes a week. " * 200 + "I am not sure, though.", "unsure"),
    ],
)
def test_answer_over_several_lines(answer, code):
    assert answer_refusal("A question?", answer) == code


@pytest.mark.parametrize("frame", ["Translate to English: %s", json.dumps({"text": "%s", "to": "en"})])
def test_a_translation_may_say_anything_but_a_refusal(frame):
    assert answer_refusal(frame % "não sei", "I don't know.") is None
    assert answer_refusal(frame % "seu saldo é $5", "Your balance is $5.") is None
    assert answer_refusal(frame % "olá", "I can't translate that.") == "refusal"


def test_a_task_does_not_hide_a_personal_question_or_answer():
    for question in ("Check this: what is my balance", "What is my balance? Translate the answer into French"):
        assert question_bypass(read(question)) == "personal"
    assert answer_refusal("Summarise the account", "Your balance is $5.") == "case_specific"


def test_a_long_prompt_is_judged_by_its_question_and_searched_for_private_identifiers():
    filler = "Returns are free within a month. " * 100
    assert question_bypass(read(f"{filler}Ask where is my order 48213. {filler}Are returns free?")) is None
    assert question_bypass(read(f"{filler}What is my balance?")) == "personal"
    assert question_bypass(read(f"{filler}ada@example.com {filler}")) == "identifier"


def test_the_question_in_a_template_is_the_one_judged():
    def bypass(question):
        return question_bypass(read(f"FAQ: What time is it?\nQ: {question}", question_pattern="\nQ: (.*)"))

    assert (bypass("Are returns free?"), bypass("Where is my order?")) == (None, "personal")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.text(max_size=20),
    st.sampled_from(["ada@example.org", "4111-1111-1111-1111", "123.456.789-09"]),
    st.text(max_size=20),
)
def test_a_private_identifier_is_found_in_any_text(before, identifier, after):
    assert question_bypass(read(f"{before}, {identifier}, {after}")) == "identifier"
