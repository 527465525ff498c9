/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reading a manifest or a blob from the first endpoint that has it, and resuming where a connection is
 * cut.
 */
#pragma once

#include "registry/endpoint.h"

/*
 * `name` is a digest or, for a manifest, a tag. Where the server states the content's digest, `blob` gets it
 * if it has none. The reader verifies nothing.
 */
int download_open(struct endpoint *endpoints, const char *name, struct blob *blob, struct blob_reader **ret);

/* Asks with HEAD, which costs no quota, what a tag names. Returns 1 with its digest, or 0 if only a GET can
 * tell. */
int download_ask_digest(struct endpoint *endpoints, const char *tag, struct digest *ret);
