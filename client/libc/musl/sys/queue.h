/* SPDX-License-Identifier: Apache-2.0 */
/* Those of queue(3)'s lists that the library uses. `back` is the address of the pointer that leads to an
 * item. */
#pragma once

#include <stddef.h>

#define LIST_HEAD(name, type)                                                                                \
        struct name {                                                                                        \
                struct type *first;                                                                          \
        }
#define LIST_ENTRY(type)                                                                                     \
        struct {                                                                                             \
                struct type *next, **back;                                                                   \
        }
#define LIST_HEAD_INITIALIZER(head)                                                                          \
        {                                                                                                    \
                NULL                                                                                         \
        }
#define LIST_INIT(head) ((head)->first = NULL)
#define LIST_FIRST(head) ((head)->first)
#define LIST_EMPTY(head) (!(head)->first)
#define LIST_NEXT(item, link) ((item)->link.next)
#define LIST_FOREACH(item, head, link) for ((item) = (head)->first; (item); (item) = (item)->link.next)

#define LIST_INSERT_HEAD(head, item, link)                                                                   \
        do {                                                                                                 \
                (item)->link.back = &(head)->first;                                                          \
                (item)->link.next = (head)->first;                                                           \
                if ((head)->first)                                                                           \
                        (head)->first->link.back = &(item)->link.next;                                       \
                (head)->first = (item);                                                                      \
        } while (0)

#define LIST_REMOVE(item, link)                                                                              \
        do {                                                                                                 \
                *(item)->link.back = (item)->link.next;                                                      \
                if ((item)->link.next)                                                                       \
                        (item)->link.next->link.back = (item)->link.back;                                    \
        } while (0)

#define TAILQ_HEAD(name, type)                                                                               \
        struct name {                                                                                        \
                struct type *first, **end;                                                                   \
        }
#define TAILQ_HEAD_INITIALIZER(head)                                                                         \
        {                                                                                                    \
                NULL, &(head).first                                                                          \
        }
#define TAILQ_INIT(head) ((head)->first = NULL, (head)->end = &(head)->first)
#define TAILQ_ENTRY LIST_ENTRY
#define TAILQ_FIRST LIST_FIRST
#define TAILQ_EMPTY LIST_EMPTY
#define TAILQ_NEXT LIST_NEXT
#define TAILQ_FOREACH LIST_FOREACH

#define TAILQ_INSERT_TAIL(head, item, link)                                                                  \
        do {                                                                                                 \
                (item)->link.back = (head)->end;                                                             \
                (item)->link.next = NULL;                                                                    \
                *(head)->end = (item);                                                                       \
                (head)->end = &(item)->link.next;                                                            \
        } while (0)

#define TAILQ_REMOVE(head, item, link)                                                                       \
        do {                                                                                                 \
                if (!(item)->link.next)                                                                      \
                        (head)->end = (item)->link.back;                                                     \
                LIST_REMOVE(item, link);                                                                     \
        } while (0)
