/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Three clients reserve, get, release and remove a parent and a child, and any of them may die at any step.
 * Each step is one access to the segment. Locking a mutex is joined to the step after it and unlocking to the
 * step before, which hides no interleaving. README.md maps the steps to the code.
 */

#ifndef DEATHS
#define DEATHS 1
#endif

#define PARENT 0
#define CHILD 1

/* Clients are 1 to 3. Nothing tells one dead client from another, so all of them are DEAD. */
#define me _pid
#define DEAD 4
#define BIT(client) (1 << (client))

mtype = { FREE, RESERVED, READY, DYING };
mtype = {
        RESERVE, LINK, LINK_WORD, LINK_FLAGS, LINK_AGAIN, UNLINK, UNLINK_TO_WAIT, LINK_WAIT, CONDEMN, FILL,
        OWN_HOLD, PUBLISH, CREATED,
        GET, GET_STATE, GET_FLAGS, GET_HOLD, RELEASE,
        REMOVE, BEGIN, BEGIN_WAIT, HIDE, END,
        KEPT_WORD, KEPT_PIN, KEPT_HOLDS, KEPT_WITNESS, COLLECT, DOOM, SEARCH, DECIDE,
        DELETE, DROP_LINK, FREE_SLOT, FREE_LINKED,
        SWEEP, ADOPT, RECOVER, SWEEP_HOLDS, DROP_DEAD, SWEEP_COLLECT,
        DONE
};

/* A slot's word. */
mtype state[2];
byte generation[2], owner[2];
bool removing[2], doomed[2];

/* The rest of a slot. `holds` has a bit for each client. Only the child links, and only to the parent. */
byte mutex[2], holds[2];
bool pinned[2], removed[2];
bool link, witness;

/* Only for the assertions. */
bool files[2], parent_in_use;
byte n_dead, n_done;

#define IS_READY(s, g) (generation[s] == g && state[s] == READY)
#define IS_KEPT_BY_WORD (!IS_READY(at, seen) || owner[at] != 0)
#define STEP(name) :: d_step { step == name ->
#define STEP_IF(name, condition) :: d_step { step == name && (condition) ->
#define STEP_LOCKED(name, s) STEP_IF(name, mutex[s] == 0)

inline set_word(s, new_state, new_owner, to_remove)
{
        state[s] = new_state; owner[s] = new_owner; removing[s] = to_remove; doomed[s] = false
}

/* Calls the steps from `first` on for the slot `s`. They go on at `next` when they are through. */
inline call(first, s, g, next)
{
        at = s; seen = g; then = next; step = first;
        if
        :: then == DONE -> slot = 0; id = 0
        :: else
        fi
}

inline back()
{
        step = then; then = 0; at = 0; seen = 0
}

inline finish()
{
        step = DONE; slot = 0; id = 0
}

inline unlock(s)
{
        mutex[s] = (mutex[s] == me -> 0 : mutex[s])
}

/* A slot is asked whether it is kept twice: without its mutex, and then with it. */
inline kept_if(condition, next)
{
        if
        :: !(condition) -> step = next
        :: else -> unlock(at); back()
        fi
}

inline await_owner(s, next)
{
        if
        :: owner[s] == DEAD -> call(ADOPT, s, generation[s], next)
        :: else -> step = next
        fi
}

proctype client(mtype step; byte slot)
{
        byte id, at, seen; /* the slot of the call is `slot` and `id`; the one being collected, the others */
        mtype then;

        do
        /* Create the child. */
        STEP(RESERVE)
                if
                :: state[CHILD] == FREE -> generation[CHILD]++; set_word(CHILD, RESERVED, me, false); step = LINK
                :: else -> finish()
                fi }
        STEP(LINK) link = true; step = LINK_WORD }
        STEP(LINK_WORD)
                doomed[PARENT] = false;
                step = (state[PARENT] != READY -> UNLINK : (removing[PARENT] -> UNLINK_TO_WAIT : LINK_FLAGS)) }
        STEP(LINK_FLAGS) step = (removed[PARENT] -> UNLINK : LINK_AGAIN) }
        STEP(LINK_AGAIN) step = (state[PARENT] == READY -> FILL : UNLINK) }
        STEP(UNLINK) link = false; call(KEPT_WORD, PARENT, 0, CONDEMN) }
        STEP(UNLINK_TO_WAIT) link = false; call(KEPT_WORD, PARENT, 0, LINK_WAIT) }
        STEP_IF(LINK_WAIT, owner[PARENT] == 0 || owner[PARENT] == DEAD) await_owner(PARENT, LINK) }
        STEP(CONDEMN) state[CHILD] = DYING; call(DELETE, CHILD, generation[CHILD], DONE) }
        :: atomic { step == FILL ->
                assert(files[PARENT]);
                parent_in_use = true; files[CHILD] = true; step = OWN_HOLD;
                if
                :: pinned[CHILD] = true
                :: skip /* ephemeral */
                fi }
        STEP_LOCKED(OWN_HOLD, CHILD) holds[CHILD] = BIT(me); step = PUBLISH }
        STEP(PUBLISH) state[CHILD] = READY; step = CREATED }
        STEP(CREATED) set_word(CHILD, READY, 0, false); id = generation[CHILD]; step = RELEASE }

        /* Get and release. */
        STEP(GET)
                if
                :: state[slot] == READY && !removed[slot] -> id = generation[slot]; step = GET_STATE
                :: else -> finish()
                fi }
        STEP_LOCKED(GET_STATE, slot)
                if
#ifndef WITHOUT_DYING_CHECK
                :: !IS_READY(slot, id) -> finish()
#endif
                :: else -> mutex[slot] = me; step = GET_FLAGS
                fi }
        STEP(GET_FLAGS)
                if
                :: removed[slot] -> unlock(slot); finish()
                :: else -> step = GET_HOLD
                fi }
        STEP(GET_HOLD) holds[slot] = holds[slot] | BIT(me); unlock(slot); step = RELEASE }
        STEP(RELEASE)
                assert(IS_READY(slot, id) && files[slot]);
                holds[slot] = holds[slot] & ~BIT(me);
                call(KEPT_WORD, slot, id, DONE) }

        /* Remove. */
        STEP(REMOVE)
                if
                :: state[slot] == READY && !removed[slot] -> id = generation[slot]; step = BEGIN
                :: else -> finish()
                fi }
        STEP_LOCKED(BEGIN, slot)
                if
                :: IS_READY(slot, id) && owner[slot] == 0 -> set_word(slot, READY, me, true); step = HIDE
                :: IS_READY(slot, id) && owner[slot] != 0 -> step = BEGIN_WAIT
                :: else -> finish()
                fi }
        STEP_IF(BEGIN_WAIT, owner[slot] == 0 || owner[slot] == DEAD) await_owner(slot, BEGIN) }
        STEP(HIDE) pinned[slot] = false; removed[slot] = true; step = END }
        STEP(END) set_word(slot, READY, 0, false); call(KEPT_WORD, slot, id, DONE) }

        /* Collect, if nothing keeps it. */
        STEP(KEPT_WORD) kept_if(IS_KEPT_BY_WORD, KEPT_PIN) }
        STEP(KEPT_PIN) kept_if(pinned[at], KEPT_HOLDS) }
        STEP(KEPT_HOLDS) kept_if(holds[at] != 0, KEPT_WITNESS) }
        STEP(KEPT_WITNESS) kept_if(at == PARENT && witness && link, (mutex[at] == me -> DOOM : COLLECT)) }
        STEP_LOCKED(COLLECT, at) mutex[at] = me; kept_if(IS_KEPT_BY_WORD, KEPT_PIN) }
        STEP(DOOM) doomed[at] = true; step = (at == PARENT -> SEARCH : DECIDE) }
        STEP(SEARCH) witness = link; doomed[at] = doomed[at] && !link; kept_if(link, DECIDE) }
        STEP(DECIDE)
                unlock(at);
                if
#ifndef WITHOUT_DOOMED_CHECK
                :: !doomed[at] -> back()
#endif
                :: else -> set_word(at, DYING, me, false); step = DELETE
                fi }

        /* Delete, and then collect the parent. */
        STEP(DELETE)
                assert(owner[at] == me && (holds[at] & ~BIT(DEAD)) == 0);
                assert(at == CHILD || !parent_in_use);
                files[at] = false;
                parent_in_use = parent_in_use && at != CHILD;
                step = (at == CHILD && link -> DROP_LINK : FREE_SLOT) }
        STEP(DROP_LINK) link = false; step = FREE_LINKED }
        :: d_step { step == FREE_SLOT || step == FREE_LINKED ->
                holds[at] = 0; pinned[at] = false; removed[at] = false; witness = witness && at != PARENT;
                set_word(at, FREE, 0, false);
                if
                :: step == FREE_LINKED -> call(KEPT_WORD, PARENT, 0, then)
                :: else -> back()
                fi }

        /* Take a dead owner's place. */
        STEP_LOCKED(ADOPT, at)
                if
                :: generation[at] == seen && owner[at] == DEAD -> set_word(at, state[at], me, false); step = RECOVER
                :: else -> back()
                fi }
        STEP(RECOVER)
                if
                :: state[at] == READY -> set_word(at, READY, 0, false); step = KEPT_WORD
                :: else -> state[at] = DYING; step = DELETE
                fi }

        /* One pass over the slots, after a death. */
        STEP(SWEEP) id = generation[slot]; await_owner(slot, SWEEP_HOLDS) }
        STEP(SWEEP_HOLDS) step = (IS_READY(slot, id) && (holds[slot] & BIT(DEAD)) -> DROP_DEAD : SWEEP_COLLECT) }
        STEP_LOCKED(DROP_DEAD, slot)
                holds[slot] = holds[slot] & ~(IS_READY(slot, id) -> BIT(DEAD) : 0);
                step = SWEEP_COLLECT }
        STEP(SWEEP_COLLECT)
                if
                :: slot == PARENT -> call(KEPT_WORD, PARENT, 0, SWEEP); slot = CHILD
                :: else -> call(KEPT_WORD, CHILD, id, DONE)
                fi }

        /* Die, and leave all as it is but the mutex, which is robust. A new client comes, and sweeps. */
        :: d_step { step != DONE && n_dead < DEATHS ->
                for (at : PARENT .. CHILD) {
                        owner[at] = (owner[at] == me -> DEAD : owner[at]);
                        unlock(at);
                        holds[at] = (holds[at] & BIT(me) -> holds[at] & ~BIT(me) | BIT(DEAD) : holds[at])
                };
                n_dead++; slot = PARENT; id = 0; then = SWEEP; back() }

        /* When all are done, what is left is wanted. */
        :: atomic { step == DONE ->
                n_done++;
                for (at : PARENT .. (n_done == 3 -> CHILD : -1)) {
                        assert(owner[at] == 0 && holds[at] == 0 && link == (state[CHILD] == READY));
                        assert(state[at] == FREE || (files[at] && (pinned[at] || (at == PARENT && link))))
                };
                at = 0; break }
        od
}

#ifdef WITHOUT_REMOVE
#define LAST_CHOICE 2
#else
#define LAST_CHOICE 4
#endif

init
{
        byte i, choice;

        atomic {
                state[PARENT] = READY; pinned[PARENT] = true; files[PARENT] = true;

                /* The child may exist already. Then the parent may be kept by it alone, as an image's layer is. */
                if
                :: state[CHILD] = FREE
                :: state[CHILD] = READY; pinned[CHILD] = true; files[CHILD] = true; link = true; parent_in_use = true;
                        if
                        :: skip
                        :: pinned[PARENT] = false
                        fi
                fi;

                /* Clients are alike, so their calls are chosen in order: create, get either, remove either. */
                for (i : 1 .. 3) {
                        do
                        :: choice < LAST_CHOICE -> choice++
                        :: break
                        od;
                        if
                        :: choice == 0 -> run client(RESERVE, CHILD)
                        :: choice == 1 || choice == 2 -> run client(GET, choice - 1)
                        :: else -> run client(REMOVE, choice - 3)
                        fi
                };
                i = 0; choice = 0
        }
}
