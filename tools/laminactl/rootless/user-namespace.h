/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Moves this process to new user and mount namespaces, where the user is root and their subordinate ids, if
 * they have any, follow from 1. Returns 0, or says why not and returns EXIT_FAILURE.
 */
int user_namespace_enter(void);
