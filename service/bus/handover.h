/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A mount ends with its owner, and the service owns those that it keeps for callers. So before it stops, it
 * makes them lasting ones and lists them in a file beside the segment. The next service on the same bus ties
 * them to their callers again, and ends those whose caller has left meanwhile.
 */
#pragma once

#include "bus/server.h"

void handover_send(struct server *server);
void handover_receive(struct server *server);
