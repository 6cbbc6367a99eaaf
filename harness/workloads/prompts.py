"""Seeded prompts. No two begin alike, so a server's prefix cache spares it no work."""

import random

# Each is one token in the vocabularies of GPT-2 and SmolLM2.
WORDS = """
about after again air all also always and animal answer any are area around ask back because been before begin best
between big book both boy bring build call can car carry change child city close come could country cut day different
does down each early earth end enough even every example eye face fact family far father feel few field find fire first
fish follow food form found four friend from get girl give good great ground group grow hand hard have head hear help
here high hold home horse hour house idea important into island just keep kind king know land large last late learn
leave left letter life light line list little live long look make man many map mark mean might mind money more morning
most mother mountain move much music must name near need never new next night north now number often old once only open
order other our over page paper part people picture place plant play point power problem question rain read real right
river road rock room run same say school sea second see seem set ship short show side small some song sound south space
stand star start state still stop story street strong study sun table take talk tell than that their then there these
thing think three through time together too town tree try turn two under until use very voice walk want watch water way
week well what when where while white why wind with without wood word work world would write year young
""".split()  # noqa: SIM905


def prompt_of(request: str, seed: int, tokens: int) -> str:
    return " ".join(random.Random(f"{seed} {request}").choices(WORDS, k=tokens))
