/* SPDX-License-Identifier: Apache-2.0 */
/* All that a file in commands/ needs. Start with cli/command.h. */
#pragma once

#include <lamina.h>

#include "cli/cancel.h"
#include "cli/command.h"
#include "cli/parse.h"
#include "cli/store.h"
#include "output/format.h"
#include "output/json.h"
#include "output/message.h"
#include "output/progress.h"
#include "output/table.h"
#include "output/text.h"
#include "util.h"
