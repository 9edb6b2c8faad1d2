"""Cutting a description down to its verb phrase."""

import re

_PERSON = (
    r"person|people|man|men|woman|women|human|chef|cook|boy|girl|child|individual|someone|"
    r"hands?|he|she|they"
)
_AUXILIARY = (
    r"is|are|was|were|can be|appears? to be|seems? to be|who|seen|shown|"
    r"currently|likely|probably|possibly|engaged in"
)
_NOT_A_VERB = r"(?:some|any|no|every)?thing|during|ceiling|morning|evening|ring|string|spring"
_ACTION = re.compile(
    rf"\b(?:{_PERSON})(?: in (?:the|this) \w+)?(?: (?:{_AUXILIARY}))* "
    rf"(?!(?:{_NOT_A_VERB})\b)(\w+ing\b.*)"
)
_ANY_ACTION = re.compile(rf"\b(?!(?:{_NOT_A_VERB})\b)(\w+ing\b.*)")
_OPENING = re.compile(
    rf"^(?:in (?:the|this) \w+, )?(?:(?:the|a|an) )?(?:(?:{_PERSON}) (?:(?:{_AUXILIARY}) )*)?"
)
_TAIL = re.compile(
    r"[,;:(]| (?:which|while|that|because) | in (?:the|this) (?:image|picture|photo)"
)
_DANGLING = re.compile(r"(?: (?:a|an|the|of|with|in|on|to|and|or|for|is|their|his|her))+$")


def verb_phrase(description: str) -> str:
    """The verb, its objects and its adverbs, in lower case.

    "In the image, a person is pouring water into a kettle, which is on a table." gives
    "pouring water into a kettle". With no action in sight, the first clause is kept.
    """
    text = " ".join(description.lower().split())
    sentences = [sentence.strip() for sentence in re.split(r"[.!?](?: |$)", text)]
    actions = (
        found[1]
        for pattern in (_ACTION, _ANY_ACTION)
        for sentence in sentences
        if (found := pattern.search(sentence))
    )
    phrase = next(actions, None) or _OPENING.sub("", sentences[0])
    return _DANGLING.sub("", _TAIL.split(phrase)[0].strip())
