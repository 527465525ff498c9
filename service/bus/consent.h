/* SPDX-License-Identifier: Apache-2.0 */
/* Asking polkit whether a caller who is not trusted may go on. Anything but its clear yes is a no. */
#pragma once

#include "bus/call.h"

/* Ends in call_proceed() or call_refuse(), now or later. */
void consent_ask(struct call *call);

void consent_cancel_all(struct server *server);
