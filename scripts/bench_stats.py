"""Time `stats` on real compiler output, and on shapes of code that could make it worse than linear.

The goal: 100,000 lines of compiler output in under 5 s. Compiling takes about a minute, and its
output is kept in --directory for the next run.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from sweeps import PYEXEGESIS, cost
from tabulate import tabulate

PROGRAM = """
#include <deque>
#include <map>
#include <random>
#include <regex>
template <class C> long search(const std::vector<std::basic_string<C>> &texts) {
  std::map<std::basic_string<C>, std::deque<double>> found;
  std::mt19937 chance;
  for (auto &text : texts)
    if (std::regex_search(text, std::basic_regex<C>(text)))
      found[text].push_front(std::gamma_distribution<>()(chance));
  for (auto &entry : found) std::stable_sort(entry.second.begin(), entry.second.end());
  return found.size();
}
template long search(const std::vector<std::string> &);
template long search(const std::vector<std::wstring> &);
"""
BUILDS = {
    "g++ -O3, x86-64": ("znver4", "x86_64-linux-gnu-g++ -O3"),
    "clang++ -O3, x86-64": ("znver4", "clang++-22 --target=x86_64-linux-gnu -O3"),
    "g++ -O0, x86-64": ("znver4", "x86_64-linux-gnu-g++ -O0"),
    "clang++ -O3, AArch64": ("neoverse-v2", "clang++-22 --target=aarch64-linux-gnu -O3"),
}
# Each has five lines, and is repeated inside one function.
SHAPES = {
    "one block": "add $N,%rax\nmov %rax,-N(%rsp)\nimul %rax,%rbx\nmov -N(%rsp),%rcx\nxor %rcx,%rbx\n",
    "one exit": ".LN:\ncmp $N,%eax\nje .Lend\ninc %ebx\ncall gN\n",
    "one header": ".LN:\ncmp $N,%eax\nje f\ninc %ebx\njne .LN\n",
    "pointer jumps": "cmp $N,%eax\njne .LN\nmov 8(%rdi),%rcx\njmp *%rcx\n.LN:\n",
    "functions": ".section .text.gN\n.type gN,@function\ngN:\nmov $N,%eax\nret\n",
}
LINES = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path)
    directory = parser.parse_args().directory or Path(tempfile.mkdtemp(prefix="bench-stats-"))
    directory.mkdir(exist_ok=True)
    inputs = {}
    for number, (name, (cpu, compiler)) in enumerate(BUILDS.items()):
        path = directory / f"build{number}.s"
        if not path.exists():
            command = [*compiler.split(), "-w", "-S", "-x", "c++", "-", "-o", str(path)]
            subprocess.run(command, input=PROGRAM, text=True, check=True)
        inputs[name] = path, cpu
    for name, shape in SHAPES.items():
        path = directory / f"{name}.s"
        body = "".join(shape.replace("N", str(number)) for number in range(1, LINES // 5))
        path.write_text(f".type f,@function\nf:\n{body}.Lend:\nret\n")
        inputs[name] = path, "znver4"
    rows = []
    for name, (path, cpu) in inputs.items():
        lines = path.read_text().count("\n")
        command = [*PYEXEGESIS, "stats", str(path), "--cpu", cpu, "--format=jsonl"]
        (_, plain, megabytes), (_, verbose, _) = cost(command), cost([*command, "--verbose"])
        rows.append((name, lines, plain, plain * LINES / lines, verbose, megabytes))
    headers = ["input", "lines", "CPU s", "s per 100,000", "--verbose s", "MB"]
    print(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
