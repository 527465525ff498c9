# SPDX-License-Identifier: Apache-2.0
"""Making a system call fail as it would under another kernel or security module."""
import seccomp


def refusing(call, code, *conditions):
    """Options for subprocess, under which `call` fails with `code`. Conditions are (index, value)."""

    def load():
        rules = seccomp.SyscallFilter(seccomp.ALLOW)
        rules.set_attr(seccomp.Attr.CTL_NNP, 0)
        arguments = [seccomp.Arg(index, seccomp.EQ, value) for index, value in conditions]
        rules.add_rule(seccomp.ERRNO(code), call, *arguments)
        rules.load()

    return {"preexec_fn": load}
