"""A copy of a model under new names, and what makes the target use it."""

import re
from collections.abc import Callable, Mapping

from pyexegesis.errors import InputError
from pyexegesis.model.types import CpuEntry
from pyexegesis.patch import syntax
from pyexegesis.patch.source import Source, names_defined
from pyexegesis.tablegen.source.document import NARROW, Document, with_names
from pyexegesis.tablegen.source.parser import Statement, comments_of, parse

Rename = Callable[[str], str]
_EMACS = "-*- tablegen -*-=//"  # ends a file's first line


class NewModel:
    """`texts` are the model's files as fitted, still under their old names."""

    def __init__(self, source: Source, like: str, cpu: str, texts: Mapping[str, str]) -> None:
        self._source, self._like, self._cpu, self._texts = source, like, cpu, texts
        self._old_title = source.machine.statement.title.removesuffix("Model")
        self._old_prefix = syntax.prefix_of(source.model)
        self._title = syntax.title_of(cpu, source.has_name)
        statements = [each for text in texts.values() for each in parse(text)]
        self._own = {name for each in statements for name in names_defined(each)}
        # In a loop, as `def Port#n`.
        self._heads = tuple(
            each.name.items[0].text for each in statements if each.name and each.name.text == "#"
        )
        self._prefix = self._short_prefix()
        if any(source.has_name(self.rename(name)) for name in self._own):
            self._prefix = self._title
        self.name = self.rename(source.machine.statement.title)
        self.file = self._file(source.file)

    def _short_prefix(self) -> str:
        """Zn5 after Zn4, where the CPUs' names differ only in that number."""
        old, new = (re.fullmatch(r"(\D*)(\d+)", name) for name in (self._like, self._cpu))
        if old and new and old[1] == new[1] and old[2] != new[2] and self._old_prefix.endswith(old[2]):
            return self._old_prefix.removesuffix(old[2]) + new[2]
        return self._title

    def rename(self, name: str) -> str:
        is_own = (
            name in self._own
            or (name.startswith(self._heads) and self._source.has_name(name))
            or name in self._heads
        )
        if not is_own:
            return name
        for old, new in ((self._old_title, self._title), (self._old_prefix, self._prefix)):
            if old in name:
                return name.replace(old, new, 1)
        return self._prefix + name

    def _file(self, name: str) -> str:
        head = re.match(r".*?Sched(ule)?|", name)
        stem = head[0] if head else ""
        own = re.sub(r"\.td$", "", self._source.file.removeprefix(stem))
        new = stem + self._title + name.removeprefix(stem).removeprefix(own)
        if new in self._source.tree.names:
            raise InputError(f"{self._source.tree.path(new)} exists already; leave out --like to edit it")
        return new

    def files(self, introduction: str) -> dict[str, str]:
        found = {}
        for name, text in self._texts.items():
            text = _in_code(text, self.rename)
            for old in self._texts:
                text = text.replace(f'include "{old}"', f'include "{self._file(old)}"')
            found[self._file(name)] = self._introduced(
                text, self._file(name), introduction if name == self._source.file else ""
            )
        return found

    def _introduced(self, text: str, file: str, introduction: str) -> str:
        """LLVM's header is a title, the licence and a description, with a rule below each of the last two."""
        header = re.match(r"//[=-].*\n((?://.*\n)*?//===-+===//\n)(?:\n?(?://.*\n)*?//===-+===//\n)?", text)
        description = "".join(f"{line}\n" for line in syntax.comment(introduction, NARROW))
        if not header:
            return f"{description}\n{text}" if introduction else text
        title = f"//=- {file} - {self._source.tree.target} {self._title} Scheduling ".ljust(
            NARROW - len(_EMACS), "-"
        )
        rule = header[1].splitlines()[-1]
        rest = (
            f"//\n{description}//\n{rule}\n{text[header.end() :]}" if introduction else text[header.end(1) :]
        )
        return f"{title}{_EMACS}\n{header[1]}{rest}"

    def wired(self, texts: Mapping[str, str], cpus: Mapping[str, CpuEntry]) -> dict[str, str]:
        """The target's other files, with the new one included and given to the CPU and to its counters."""
        include = f'include "{self._source.file}"'
        home = cpus.get(self._cpu, cpus[self._like]).location
        wanted = [
            name
            for name, text in texts.items()
            if include in text or home.startswith(f"{name}:") or "PfmCountersBinding" in text
        ]
        documents = {name: Document(texts[name]) for name in wanted}
        for document in documents.values():
            for each in document.statements:
                if document.source(each) == include:
                    document.insert_below(each, [f'include "{self.file}"'])
            self._bind_counters(document)
        file, _, line = home.rpartition(":")
        self._bind_cpu(documents[file], int(line), cpus)
        return {name: document.edited() for name, document in documents.items()}

    def _bind_cpu(self, document: Document, line: int, cpus: Mapping[str, CpuEntry]) -> None:
        statement = next(iter(document.at_line(line)), None)
        model = (cpus.get(self._cpu, cpus[self._like]).model or "NoSchedModel").partition(".")[0]
        given = [each for each in (statement.arguments if statement else ()) if each.text == model]
        if not statement or not given:
            raise InputError(
                f"the definition of {self._cpu} does not name its model; make it a ProcessorModel first"
            )
        if self._cpu in cpus:
            document.replace(given[0].start, given[0].end, self.name)
            return
        copy = Document(document.source(statement))
        name = copy.statements[0].arguments[0]
        copy.replace(name.start, name.end, f'"{self._cpu}"')
        text = with_names(copy.edited(), lambda word: self.name if word == model else word)
        loops = [each for each in statement.around() if each.kind == "foreach"]
        document.insert_below(
            loops[-1] if loops else statement, [f"// With the features of {self._like}.", *text.split("\n")]
        )

    def _bind_counters(self, document: Document) -> None:
        """An issue counter names a resource, so a new model needs counters of its own."""

        def binding(cpu: str) -> Statement | None:
            bindings = (each for each in document.statements if each.base == "PfmCountersBinding")
            return next((each for each in bindings if each.arguments[0].text == cpu), None)

        own, likes = binding(self._cpu), binding(self._like)
        old = likes or own
        counters = next(
            (each for each in document.statements if old and each.title == old.arguments[1].text), None
        )
        if (
            old is None
            or counters is None
            or (not likes and f'"{self._old_prefix}' not in document.source(counters))
        ):
            return
        name = re.sub(re.escape(self._old_title), self._title, counters.title, flags=re.IGNORECASE)
        if name == counters.title or self._source.has_name(name):
            name = f"{self._title}PfmCounters"
        text = re.sub(
            rf'(?<=IssueCounter<"){re.escape(self._old_prefix)}', self._prefix, document.source(counters)
        )
        lines = [
            *text.replace(counters.title, name, 1).split("\n"),
            f'def : PfmCountersBinding<"{self._cpu}", {name}>;',
        ]
        last = [
            each
            for each in document.statements
            if each.base == old.base and each.arguments[1].text == counters.title
        ][-1]
        document.insert_below(
            last, ["", f"// The events of {self._like}, which were not checked on {self._cpu}.", *lines]
        )
        if own:
            document.replace(document.line_start(own.start), document.line_end(own.end) + 1, "")


def _in_code(text: str, rename: Rename) -> str:
    """Patterns name opcodes, and stay. A comment may name a definition, but a plain word there is no name."""
    parts, at = [], 0
    for each in comments_of(text):
        parts += [
            _outside_strings(text[at : each.start], rename),
            with_names(each.text, lambda word: word if word.isalpha() and word.istitle() else rename(word)),
        ]
        at = each.end
    return "".join([*parts, _outside_strings(text[at:], rename)])


def _outside_strings(code: str, rename: Rename) -> str:
    return re.sub(r'"(?:\\.|[^"\\\n])*"|\w+', lambda word: rename(word[0]), code)
