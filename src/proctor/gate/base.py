"""Which commit a change is compared with, and what that commit says."""

from functools import cached_property

from proctor.errors import SetupError
from proctor.git import Repository
from proctor.project.config import CONFIG, Config, decode_config
from proctor.project.documents import TomlDocument
from proctor.store.files import decode_text

_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_FETCH_MORE = "Fetch more history: `git fetch --unshallow`, or `fetch-depth: 0` for actions/checkout."


class Base:
    def __init__(self, repository: Repository, commit: str, *, is_the_change: bool = False) -> None:
        self.repository = repository
        self.commit = commit
        self.is_the_change = is_the_change
        """Nothing has changed, so trials of the base could only repeat the change's, and excuse everything."""

    @cached_property
    def changed(self) -> set[str]:
        """Paths from the repository's root."""
        return self.repository.changed_since(self.commit)

    @cached_property
    def has_project(self) -> bool:
        return bool(self.repository.files(self.commit, CONFIG))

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
    shallow = repository.ask("rev-parse", "--is-shallow-repository") == "true"
    if (tip := repository.resolve(ref)) is None:
        raise SetupError.of(
            f'The base "{ref}" is not a commit here.', _FETCH_MORE if shallow else "Fetch it, or check its name."
        )
    if (commit := repository.ask("merge-base", tip, "HEAD")) is None:
        raise SetupError.of(
            f'HEAD and "{ref}" have no commit in common here.', _FETCH_MORE if shallow else "Give --base."
        )
    return commit


def find_base(repository: Repository | None, ref: str | None) -> Base | None:
    """Where HEAD left `ref`, or by default the main branch. None outside git, or before the first commit."""
    head = repository and repository.resolve("HEAD")
    if not repository or not head:
        if ref:
            raise SetupError.of(
                f'The base "{ref}" cannot be found: there is no commit here.', "Commit the project first."
            )
        return None
    if ref:
        return Base(repository, _fork_point(repository, ref))
    main = next(filter(repository.resolve, _MAIN_BRANCHES), None)
    commit = _fork_point(repository, main) if main else head
    return Base(repository, commit, is_the_change=commit == head and not repository.state().modified)
