"""Which commit a change is compared with, and what that commit says."""

from functools import cached_property

from proctor.ci.event import Event, current_event, in_ci
from proctor.errors import SetupError
from proctor.files.documents import TomlDocument
from proctor.files.io import decode_text
from proctor.files.layout import CONFIG
from proctor.git import Repository
from proctor.project.ci_settings import BEFORE_MERGE
from proctor.project.config import Config, decode_config

_FETCH_MORE = "Fetch more history: `git fetch --unshallow`, `fetch-depth: 0` on GitHub, or GIT_DEPTH 0 on GitLab."


class Base:
    def __init__(
        self, repository: Repository, commit: str, *, is_the_change: bool = False, is_a_guess: bool = False
    ) -> None:
        self._ours = repository
        self.commit = commit
        self.is_the_change = is_the_change
        """Nothing has changed, so trials of the base could only repeat the change's, and excuse everything."""
        self.is_a_guess = is_a_guess

    @cached_property
    def repository(self) -> Repository:
        """With the folder that the project had on the base, which the change may have moved."""
        ours = self._ours
        if ours.files(self.commit, CONFIG):
            return ours
        gone = [path for path in self.changed if path.rpartition("/")[2] == CONFIG and not (ours.root / path).exists()]
        return Repository(ours.root, gone[0].removesuffix(CONFIG)) if len(gone) == 1 else ours

    @cached_property
    def changed(self) -> set[str]:
        """Paths from the repository's root."""
        return self._ours.changed_since(self.commit)

    @cached_property
    def has_project(self) -> bool:
        return bool(self.repository.files(self.commit, CONFIG))

    @cached_property
    def main_is_unpushed(self) -> bool:
        """The change is built on commits of the local main branch that the remote's, which is the base, lacks."""
        ours = self._ours
        remote, local = (ours.merge_base(ref) for ref in (ours.main_ref() or "HEAD", ours.main_branch()))
        return remote == self.commit and local not in (None, remote) and ours.merge_base(local, remote) == remote

    @cached_property
    def config(self) -> Config | None:
        """None if the commit has none that can be read."""
        for content in self.repository.read(list(self.repository.files(self.commit, CONFIG).values())):
            try:
                return decode_config(TomlDocument(CONFIG, decode_text(content, CONFIG)))
            except SetupError:
                break
        return None


def _fork_point(repository: Repository, ref: str) -> str:
    shallow = repository.is_shallow()
    if (tip := repository.resolve(ref)) is None:
        raise SetupError.of(
            f'The base "{ref}" is not a commit here.', _FETCH_MORE if shallow else "Fetch it, or check its name."
        )
    if (commit := repository.merge_base(tip)) is None:
        raise SetupError.of(
            f'HEAD and "{ref}" have no commit in common here.', _FETCH_MORE if shallow else "Give --base."
        )
    return commit


def _base_of_event(repository: Repository, event: Event, head: str) -> Base:
    if not event.bases:
        # Whatever the set-up has modified is no change, and HEAD as its own control would excuse every regression.
        return Base(repository, head, is_the_change=True)
    if event.head and repository.resolve("HEAD^2") == event.head:  # CI's own merge, made on the base's tip
        return Base(repository, _fork_point(repository, "HEAD^1"))
    names = [name for name in event.bases if name]
    if (ref := next(filter(repository.resolve, names), None)) is None:
        raise SetupError.of(f"This change's base is not here ({', '.join(names) or 'CI names none'}).", _FETCH_MORE)
    commit = _fork_point(repository, ref)
    if commit == head and event.trigger in BEFORE_MERGE and not repository.state().modified:
        raise SetupError.of(
            "The commit that is checked out is the base itself, so the change would go untested.",
            "Check out the pull request: remove `ref:` from actions/checkout, and use the pull_request trigger.",
        )
    return Base(repository, commit, is_the_change=commit == head)


def find_base(repository: Repository | None, ref: str | None, main_branch: str | None = None) -> Base | None:
    """Where HEAD left `ref`: by default what CI says that the change is built on, or else the main branch.

    None outside git, or before the first commit.
    """
    head = repository and repository.resolve("HEAD")
    event = None if ref else current_event(main_branch)
    if not repository or not head:
        if repository:
            repository.state()  # raises git's own reason, if it refuses a repository that another user owns
        if ref or (event and event.bases):
            fix = "Commit the project first." if ref else "Check the repository out with git, and its history too."
            name = f' "{ref}"' if ref else ""
            raise SetupError.of(f"The base{name} cannot be found: there is no commit here.", fix)
        return None
    if ref:
        return Base(repository, _fork_point(repository, ref))
    if event:
        return _base_of_event(repository, event, head)
    main = repository.main_ref()
    if main is None and in_ci():
        raise SetupError.of("The base cannot be found: there is no main branch here.", f"Give --base. {_FETCH_MORE}")
    commit = _fork_point(repository, main) if main else head
    is_a_guess = main is None and repository.count_branches() > 1
    return Base(
        repository, commit, is_the_change=commit == head and not repository.state().modified, is_a_guess=is_a_guess
    )
