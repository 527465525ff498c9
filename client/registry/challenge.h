/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The WWW-Authenticate header (RFC 9110, section 11.6.1).
 *
 * libcurl reads it only for the schemes that it answers itself, and gives out no parameter of a Bearer
 * challenge.
 */
#pragma once

enum challenge_scheme {
        CHALLENGE_NONE, /* none that we know */
        CHALLENGE_BASIC,
        CHALLENGE_BEARER,
};

struct challenge {
        enum challenge_scheme scheme;
        char *realm; /* these belong to a bearer challenge, and may be NULL */
        char *service;
        char *scope;
};

/* Of several challenges, a bearer one wins. `header` may be NULL. Fails only for lack of memory. */
int challenge_parse(const char *header, struct challenge *ret);
void challenge_done(struct challenge *challenge);
