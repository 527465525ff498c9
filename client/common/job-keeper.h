/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * The name of the process that keeps a job of `laminactl run` or `exec`. By taking it, a client says that it
 * has a mount namespace of its own, which is to follow the unmounts of the one that it was copied from.
 */
#define JOB_KEEPER_NAME "lamina-job"
