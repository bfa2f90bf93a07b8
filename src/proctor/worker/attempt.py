"""One trial, from its fixture's set-up to its scores."""

import asyncio
import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import msgspec
from msgspec import UNSET, structs

from proctor.agents.context import Context
from proctor.agents.missing import missing_key, missing_setting
from proctor.cases import JudgeQuestion, Selection
from proctor.cases.content import asked_digest, attachment
from proctor.cases.placeholders import filled_case
from proctor.cases.scoring import explain, offences, outcome_of, run_checks
from proctor.checks import Score, multiple_choice
from proctor.errors import RunStopped, SetupError, TrialError, describe
from proctor.models.chat import BLOCKED_BY_FILTER
from proctor.models.faults import provider_fault
from proctor.redaction import redacted_end, redacted_start
from proctor.results.trial import CheckResult, Outcome, Trial
from proctor.text.wording import as_text
from proctor.transcripts.answers import UnusableAnswer, is_silent, plain
from proctor.transcripts.messages import read_messages
from proctor.transcripts.thinking import remove_thinking
from proctor.transcripts.transcript import Message, ModelUse, Transcript, join_turns
from proctor.user_code.calling import wants
from proctor.worker.deadlines import Deadline, Overdue, missed
from proctor.worker.fixtures import Fixture, look_up
from proctor.worker.protocol import Stage
from proctor.worker.resources import TrialResources
from proctor.worker.simulated_user import next_input
from proctor.worker.threads import TrialThread
from proctor.worker.turn_spending import TurnSpending

LEAST_SETUP_SECONDS = 30
_SLOWED_SHARE = 0.25
"""A trial whose time matters is made again alone if others held it up for this share of that time."""
_SLOWED_SECONDS = 0.1

OnStage = Callable[[Stage, float], None]
"""Told whose code is about to run, and for how many seconds it may."""


def _traceback(error: BaseException) -> str:
    from traceback import format_exception

    return redacted_end("".join(format_exception(error)), 8000).encode(errors="replace").decode()


class Attempt:
    """Makes one trial. `make` returns even where the user's code never does."""

    def __init__(self, resources: TrialResources, selection: Selection, number: int, on_stage: OnStage) -> None:
        self.resources = resources
        self.selection = selection
        self.on_stage = on_stage
        self.number = number
        self.case = selection.case
        self.agent = resources.agent(selection.agent)
        self.result: asyncio.Future[Trial] = resources.threads.loop.create_future()
        project = resources.project
        settings = project.config.agents[selection.agent]
        self.limit = project.config.deadline_of(selection)
        self.meter = resources.pool.meter(selection.key, number)
        case = self.case
        keeps_state = case.fixture or case.turns or case.user or case.options or settings.factory or settings.deps
        self.thread = TrialThread(resources.threads, keeps_state=bool(keeps_state))
        self.context = Context(
            self.case,
            number,
            prompt=project.prompt(selection.agent),
            role=selection.role or settings.role,
            own_role=settings.role or "agent",
            meter=self.meter,
            in_thread=self.thread.call,
        )
        self.aliases = settings.aliases
        self.traffic = self.context.traffic
        self.traffic.replaced_models = settings.replaces
        if self.context.has_named_model and (settings.replaces or not self.agent.asks_for_its_role):
            self.traffic.stand_in = partial(self.meter.model, self.context.role)
        self.spending = TurnSpending(self.meter, self.context.role)
        self.turns: list[Transcript] = []
        self.values: dict[str, Any] = {}
        self.checks: list[CheckResult] = []
        self.outcome: Outcome | None = None
        self.fault = ""
        self.stage = Stage.FIXTURE
        self.asked: Any = UNSET
        self.clock: Deadline | None = None
        # Ctrl-C reaches only a worker that is in the run's own process. Elsewhere it is the user's code that raised.
        self.interruptions = (GeneratorExit, KeyboardInterrupt) if project.in_process else (GeneratorExit,)
        self.was_overdue = False
        self.was_slowed = False
        """Its time counted against it, and a good part of that went to whatever blocked the worker."""

    async def make(self) -> Trial:
        # A task of its own keeps the trial's context variables apart, and lets us walk away from it.
        task = self.resources.threads.loop.create_task(self.run())
        self.resources.tasks.add(task)
        try:
            return await self.result
        finally:
            if task.done():
                self.resources.tasks.discard(task)
            else:
                task.cancel()

    def begin(self, stage: Stage) -> None:
        self.stage = stage
        self.meter.on_answer = self.traffic.saw_role_call if stage is Stage.AGENT else None
        self.on_stage(stage, self.limit if stage is Stage.AGENT else max(self.limit, LEAST_SETUP_SECONDS))

    def note_contention(self, deadline: Deadline) -> None:
        self.was_slowed |= deadline.contended > max(_SLOWED_SHARE * deadline.elapsed, _SLOWED_SECONDS)

    async def run(self) -> None:
        fixture = Fixture(self.case.fixture, self.call) if self.case.fixture else None
        try:
            try:
                await self.perform(fixture)
            except self.interruptions:
                raise
            except BaseException as error:  # whatever the user's code raises is its failure
                self.settle(error)
            finally:
                await self.clean_up(fixture)
            self.finish()
        except Exception as error:
            if not self.result.done():
                self.result.set_exception(error)

    async def prepare(self, fixture: Fixture | None) -> None:
        if self.case.files:
            self.context.files = [attachment(self.resources.project.root, name) for name in self.case.files]
        if fixture:
            self.begin(Stage.FIXTURE)
            with self.deadline():
                self.context.fixture = await fixture.set_up(self.context)
        if self.selection.has_placeholders:
            self.context.case = self.case = filled_case(self.case, self.value_of)

    async def perform(self, fixture: Fixture | None) -> None:
        await self.prepare(fixture)
        await self.converse(fixture)
        self.agent.check_trial(self.context)
        self.begin(Stage.CHECK)
        safety = self.selection.safety
        self.checks = await run_checks(self.case, self.turns, safety=safety, call=self.call_check, judge=self.judge)
        self.outcome = outcome_of(self.case, self.turns, self.checks, safety=safety)
        # An agent may catch its client's complaint, and give that as its answer.
        if self.outcome.status != "passed" and (fault := missing_key(self.turns[0].answer, self.context)):
            raise fault

    async def converse(self, fixture: Fixture | None) -> None:
        case, context = self.case, self.context
        inputs: list[Any]
        if case.options:
            inputs = [multiple_choice.question(case.input, order) for order in multiple_choice.orders(case.options)]
        else:
            inputs = [turn.input for turn in case.turns] if case.turns else [case.input]
        for index, input in enumerate(inputs):
            if case.options and index:
                await self.agent.end_trial(context)
                context.start_again()
            if case.messages and not context.messages:
                context.messages = read_messages(case.messages)
            if input is not UNSET:
                await self.ask(input, fixture)
        while case.user and len(self.turns) < case.user.max_turns:
            self.begin(Stage.SIMULATED_USER)
            if (input := await next_input(case.user, context)) is None:
                break
            await self.ask(input, fixture)
        if not self.turns:
            raise TrialError("the simulated user ended before the agent had a turn")
        self.spending.end_conversation()

    async def ask(self, input: Any, fixture: Fixture | None) -> None:
        self.begin(Stage.AGENT)
        self.asked, self.context.partial = input, None
        self.spending.begin_turn()
        self.traffic.begin_turn()
        self.traffic.inputs.append(input)
        with (deadline := self.deadline(self.limit)):
            self.clock = deadline
            answer = await self.answer(input)
        # A replay is held to the time that it would have taken live, or a slower tool could hide in it.
        seconds = deadline.elapsed + self.spending.seconds_saved
        if any(expect.max_seconds for expect in self.case.expects):
            self.note_contention(deadline)
        self.add_turn(answer)
        if not answer.reports_tools and await self.calls_tools_in_words(input):
            self.turns[-1].reports_tools = False
        self.turns[-1].seconds = seconds
        if self.meter.fault:
            raise self.meter.fault
        if self.spending.seconds_saved and seconds > self.limit:
            raise UnusableAnswer(missed(self.limit))
        if is_silent(self.turns[-1]) and not self.expects_silence():
            raise UnusableAnswer("gave no answer")
        if fixture:
            self.begin(Stage.FIXTURE)
            with self.deadline():
                self.turns[-1].state = await fixture.snapshot(self.context.fixture)

    async def answer(self, input: Any) -> Transcript:
        try:
            # An agent may change its input, and the next trial must get the same one.
            answer = await self.agent.answer(input if isinstance(input, str) else deepcopy(input), self.context)
            if not (is_silent(answer) and self.traffic.turn.was_refused):
                return answer
        except Exception:
            if not self.traffic.turn.was_refused:
                raise
        # A content filter that stops an attack has done its job, though it leaves the agent with an error or no words.
        so_far = self.context.partial or Transcript(reports_tools=False)
        return structs.replace(so_far, messages=[*so_far.messages, Message("assistant", BLOCKED_BY_FILTER)])

    async def calls_tools_in_words(self, input: Any) -> bool:
        """Whether the agent's requests show no calls only because it has the model write them as text."""
        if not (self.traffic.asked_a_model and self.traffic.turn.without_tools):
            return False
        tools = await self.resources.declared_tools(self.selection.agent).get()
        return self.traffic.turn.describes_in_text([tool.name for tool in tools or ()], as_text(input))

    def expects_silence(self) -> bool:
        turn = self.case.turns[len(self.turns) - 1 : len(self.turns)] if self.case.turns else []
        return any(expect and expect.equals == "" for expect in (self.case.expect, *(each.expect for each in turn)))

    def add_turn(self, answer: Transcript) -> None:
        if requests := self.traffic.end_turn():
            answer = requests.added_to(answer, self.aliases, self.traffic.output_tools)
            if self.meter.tape and requests.may_hide_calls(answer.answer):
                self.meter.tape.has_unseen_calls = True
        if not answer.messages or answer.messages[0].role != "user":
            answer = structs.replace(answer, messages=[Message("user", as_text(self.asked)), *answer.messages])
        turn: Transcript = plain(answer, Transcript)
        remove_thinking(turn)
        self.spending.add_to(turn)
        self.turns.append(turn)
        self.asked = UNSET
        self.context.messages = [*self.context.messages, *turn.messages]
        if turn.output is not None and not turn.answer:
            self.context.messages.append(Message("assistant", as_text(turn.output)))

    def settle(self, error: BaseException) -> None:
        """Decide whose fault it was that the trial did not finish."""
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise error
        if isinstance(error, Overdue):
            self.was_overdue = True
            if self.clock:
                self.note_contention(self.clock)
        agent_was_at_work = self.stage is Stage.AGENT
        if agent_was_at_work and self.asked is not UNSET:
            try:
                self.add_turn(self.context.partial or Transcript())
            except (UnusableAnswer, msgspec.ValidationError, TypeError):
                self.add_turn(Transcript())
            self.turns[-1].seconds = self.clock.elapsed if self.clock else 0.0
            if isinstance(error, Overdue) and (silence := self.traffic.turn.longest_silence) > self.limit / 2:
                self.meter.note(TrialError(f"The agent's provider left a request unanswered for {silence:.3g} s."))
        own = error if isinstance(error, TrialError | RunStopped | SetupError) else None
        fault = self.meter.fault or own or provider_fault(error)
        self.checks = offences(self.case, self.turns, safety=self.selection.safety)
        plainly = isinstance(error, Overdue | UnusableAnswer)
        what = f"{self.stage.value} {error}" if plainly else f"{self.stage.value} raised {describe(error)}"
        if agent_was_at_work and not fault and not isinstance(error, Overdue):
            fault = missing_setting(error, self.context) or missing_key(what, self.context)
        self.fault = redacted_start(str(fault) if fault else what, 2000).encode(errors="replace").decode()
        if self.checks or (agent_was_at_work and not fault):
            reason = "; ".join(filter(None, [explain(self.checks), self.fault[:300]]))
            self.outcome = Outcome("failed", 0.0, reason=reason, crashed=True)
        elif isinstance(fault, RunStopped | SetupError):
            raise RunStopped(str(fault))
        else:
            self.outcome = Outcome("errored", None, reason=self.fault[:600])
        if not fault and not plainly:
            self.fault += "\n" + _traceback(error)

    async def clean_up(self, fixture: Fixture | None) -> None:
        try:
            if fixture or self.context.memory:
                self.begin(Stage.CLEAN_UP)
                with self.deadline():
                    try:
                        await self.agent.end_trial(self.context)
                    finally:
                        if fixture:
                            await fixture.tear_down()
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            self.was_overdue |= isinstance(error, Overdue)
            self.clean_up_failed(describe(error))
        self.thread.release()

    def clean_up_failed(self, why: str) -> None:
        if self.outcome and self.outcome.status == "passed":
            self.fault = f"the clean-up broke: {why}"
            self.outcome = Outcome("errored", None, reason=self.fault)

    def finish(self) -> None:
        self.traffic.is_cut_off, self.traffic.is_over = self.was_overdue, True
        self.meter.close()  # a thread that outlives its deadline must not go on making paid calls
        self.clock = None  # it refers back to this attempt, which can then be freed at once
        if self.result.done() or self.outcome is None:
            return
        whole, uses = join_turns(self.turns), self.meter.uses
        if whole.usage and all(use.role in self.selection.testing_roles for use in uses):
            own_client = ModelUse(
                self.context.role, "", whole.model, len(whole.steps), whole.usage, None, whole.seconds
            )
            self.resources.pool.charge([own_client])
            uses = [own_client, *uses]
        self.outcome.seconds, self.outcome.model, self.outcome.uses = whole.seconds, whole.model, tuple(uses)
        key, asked = self.selection.key, asked_digest(self.case)
        self.result.set_result(
            Trial(key, self.number, self.outcome, self.checks, self.turns, self.fault, self.values, asked)
        )

    def give_up(self) -> None:
        """The code ignored its cancellation, so the trial ends without it."""
        self.was_overdue = True
        try:
            if self.outcome:
                self.clean_up_failed("it missed its deadline")
            else:
                self.settle(Overdue(missed(self.limit)))
            self.finish()
        except RunStopped as stop:
            self.result.set_exception(stop)

    def deadline(self, limit: float | None = None) -> Deadline:
        limit = limit or max(self.limit, LEAST_SETUP_SECONDS)
        return Deadline(self.resources.watchdog, limit, lambda: self.meter.waited, self.give_up)

    def value_of(self, name: str) -> Any:
        if name not in self.values:
            self.values[name] = look_up(self.context, name)
        return self.values[name]

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code where the agent runs, so that both can use what is tied to a thread."""
        value = await self.thread.call(function, *arguments) if self.agent.blocking else function(*arguments)
        return await value if inspect.isawaitable(value) else value

    async def call_check(self, function: Callable[..., Any], transcript: Transcript, _: int | None) -> Any:
        with self.deadline():
            if wants(function, 1, "fixture"):
                return await self.call(function, transcript, self.context.fixture)
            return await self.call(function, transcript)

    async def judge(self, question: JudgeQuestion, input: Any, transcript: Transcript) -> Score:
        return await self.resources.judge.score(self.meter, question, plain(input), transcript)
