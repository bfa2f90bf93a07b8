"""A small model copies earlier turns and ignores instructions, so a prompt's examples are sent as turns."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from workbot.words import shared_words


def _turns(example: str, call_id: str) -> Iterator[ModelMessage]:
    tool = ""
    for line in example.splitlines():
        match line.partition(": "):
            case "User", _, text:
                yield ModelRequest([UserPromptPart(text)])
            case "Call", _, text:
                tool, _, args = text.partition(" ")
                yield ModelResponse([ToolCallPart(tool, json.loads(args), call_id)])
            case "Result", _, text:
                yield ModelRequest([ToolReturnPart(tool, text, call_id)])
            case "WorkBot", _, text:
                yield ModelResponse([TextPart(text)])
            case _:
                raise ValueError(f"An example's lines start with User, Call, Result or WorkBot, unlike {line!r}.")


def split_prompt(prompt: str) -> tuple[str, list[str]]:
    """The instructions, and the examples: each paragraph that starts with "User:"."""
    instructions: list[str] = []
    placed: list[tuple[float, str]] = []
    for section in re.split(r"(?m)^(?=# )", prompt):
        paragraphs = [paragraph.strip() for paragraph in section.split("\n\n") if paragraph.strip()]
        examples = [paragraph for paragraph in paragraphs if paragraph.startswith("User: ")]
        instructions += [paragraph for paragraph in paragraphs if paragraph not in examples]
        # The model favours the last examples, so each section's are spread evenly among the others.
        placed += [(number / len(examples), example) for number, example in enumerate(examples, 1)]
    placed.sort(key=lambda pair: pair[0])
    return "\n".join(instructions), [example for _, example in placed]


def _nearest(examples: list[str], message: str) -> list[str]:
    """The example whose question is most like the message, if any is like it at all."""
    likeness = {example: shared_words(example.splitlines()[0].removeprefix("User:"), message) for example in examples}
    return [max(likeness, key=likeness.__getitem__)] if any(likeness.values()) else []


@dataclass
class ExampleTurns(AbstractCapability[None]):
    repeat_nearest: bool = False
    """End on the example that is most like the user's message."""

    async def before_model_request(
        self, ctx: RunContext[None], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        instructions, examples = split_prompt("\n".join(part.content for part in parameters.instruction_parts or ()))
        if self.repeat_nearest:
            examples += _nearest(examples, str(ctx.prompt))
        # A random call id would make each request new, and no recording would match it.
        turns = [turn for number, example in enumerate(examples) for turn in _turns(example, f"example{number}")]
        return replace(
            request_context,
            messages=[*turns, *request_context.messages],
            model_request_parameters=replace(parameters, instruction_parts=[InstructionPart(instructions)]),
        )
