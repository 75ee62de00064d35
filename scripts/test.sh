#!/usr/bin/env bash
# Sets up what the tests need, on Debian or a derivative, and runs the checks.
# With --all, the slow tests run too. With other arguments, it runs pytest with those instead.
set -euo pipefail
cd "$(dirname "$0")/.."

# A package can be provided by another: g++ provides g++-x86-64-linux-gnu.
present=$(dpkg-query -W -f='${db:Status-Status} ${Package}, ${Provides}\n' | sed -n 's/^installed //p' | tr ', ' '\n')
mapfile -t missing < <(sed 's/#.*//' tests/debian-packages.txt | xargs -n1 | grep -vxFf <(grep . <<<"$present"))
if ((${#missing[@]})); then
    echo "Installing: ${missing[*]}"
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    # The tests start their own sshd on loopback, so installing it must not open this machine's port 22.
    ssh_units=()
    if [[ " ${missing[*]} " == *" openssh-server "* && -d /run/systemd/system ]]; then
        ssh_units=(ssh.service ssh.socket)
        "${as_root[@]}" systemctl -q mask --runtime "${ssh_units[@]}"
    fi
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    if ((${#ssh_units[@]})); then
        "${as_root[@]}" systemctl -q unmask --runtime "${ssh_units[@]}"
        "${as_root[@]}" systemctl -q disable "${ssh_units[@]}"
    fi
fi

scripts/fetch_llvm_source.sh >/dev/null &
fetching=$!

[[ -x .venv/bin/python ]] || python3 -m venv .venv
export PATH="$PWD/.venv/bin:$PATH"
pip install -q -e '.[dev,fleet]'
# The tests start the command a thousand times, and each start would compile it again.
unset PYTHONDONTWRITEBYTECODE

chosen='not timing and not slow'
if [[ $* == --all ]]; then
    chosen='not timing'
elif (($#)); then
    wait "$fetching"
    exec pytest "$@"
fi
ruff check
ruff format --check
lint-imports
mypy
wait "$fetching"
# One more than the cores, since the fleet's tests mostly wait.
pytest -q -n $(($(nproc) + 1)) --dist loadfile --no-loadscope-reorder -m "$chosen"
# A neighbour's burst can spoil one timing, and be gone before it can be seen.
pytest -q -m timing --reruns 2
