# SPDX-License-Identifier: Apache-2.0
"""Taking examples from the manual, to run them as they are written."""
import re

from support import SOURCE


def listings(page, language="sh"):
    found = re.findall(rf"^```{language}\n(.*?)^```$", (SOURCE / "docs" / page).read_text(), re.M | re.S)
    assert found
    return found


def shell_command(page):
    """A command that runs all of a page's shell listings, and stops at a failure."""
    return ["bash", "-e", "-o", "pipefail", "-c", "".join(listings(page))]
