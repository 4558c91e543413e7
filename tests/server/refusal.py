import subprocess

from harness import Server, binary


def refusal(folder, *flags):
    """The one line with which `orrery serve` refuses to start."""
    command = [binary(), "serve", "--free-ports", *map(str, flags)]
    result = subprocess.run(
        command, cwd=folder, env=Server(folder, embedded=True).env, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line
