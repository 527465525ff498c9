/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Three clients reserve, get, release and remove a parent and a child, and any of them may die at any step.
 * Each step is one access to the segment. README.md maps the steps to the code.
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
        GET, GET_LOCK, GET_STATE, GET_FLAGS, GET_HOLD, GET_UNLOCK, RELEASE,
        REMOVE, BEGIN_LOCK, BEGIN, BEGIN_UNLOCK, BEGIN_WAIT, HIDE, END,
        KEPT_WORD, KEPT_PIN, KEPT_HOLDS, KEPT_WITNESS, COLLECT_LOCK, DOOM, SEARCH, DECIDE, COLLECT_UNLOCK,
        DELETE, DROP_LINK, FREE_SLOT, FREE_LINKED,
        SWEEP, ADOPT_LOCK, ADOPT, ADOPT_UNLOCK, RECOVER, SWEEP_HOLDS, DEAD_LOCK, DEAD_DROP, SWEEP_COLLECT,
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
#define MAY_LOCK(s) (mutex[s] == 0 || mutex[s] == DEAD)
#define STEP(name) :: d_step { step == name ->
#define STEP_IF(name, condition) :: d_step { step == name && (condition) ->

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

/* A slot is asked whether it is kept twice: without its mutex, and then with it. */
inline kept_if(condition, next)
{
        if
        :: !(condition) -> step = next
        :: (condition) && mutex[at] == me -> step = COLLECT_UNLOCK
        :: else -> back()
        fi
}

inline await_owner(s, next)
{
        if
        :: owner[s] == DEAD -> call(ADOPT_LOCK, s, generation[s], next)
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
        STEP_IF(OWN_HOLD, MAY_LOCK(CHILD)) mutex[CHILD] = 0; holds[CHILD] = BIT(me); step = PUBLISH }
        STEP(PUBLISH) state[CHILD] = READY; step = CREATED }
        STEP(CREATED) set_word(CHILD, READY, 0, false); id = generation[CHILD]; step = RELEASE }

        /* Get and release. */
        STEP(GET)
                if
                :: state[slot] == READY && !removed[slot] -> id = generation[slot]; step = GET_LOCK
                :: else -> finish()
                fi }
        STEP_IF(GET_LOCK, MAY_LOCK(slot)) mutex[slot] = me; step = GET_STATE }
#ifdef WITHOUT_DYING_CHECK
        STEP(GET_STATE) step = GET_FLAGS }
#else
        STEP(GET_STATE) step = (IS_READY(slot, id) -> GET_FLAGS : GET_UNLOCK) }
#endif
        STEP(GET_FLAGS) step = (removed[slot] -> GET_UNLOCK : GET_HOLD) }
        STEP(GET_HOLD) holds[slot] = holds[slot] | BIT(me); step = GET_UNLOCK }
        STEP(GET_UNLOCK)
                mutex[slot] = 0;
                if
                :: holds[slot] & BIT(me) -> step = RELEASE
                :: else -> finish()
                fi }
        STEP(RELEASE)
                assert(IS_READY(slot, id) && files[slot]);
                holds[slot] = holds[slot] & ~BIT(me);
                call(KEPT_WORD, slot, id, DONE) }

        /* Remove. */
        STEP(REMOVE)
                if
                :: state[slot] == READY && !removed[slot] -> id = generation[slot]; step = BEGIN_LOCK
                :: else -> finish()
                fi }
        STEP_IF(BEGIN_LOCK, MAY_LOCK(slot)) mutex[slot] = me; step = BEGIN }
        STEP(BEGIN)
                if
                :: IS_READY(slot, id) && owner[slot] == 0 -> set_word(slot, READY, me, true); then = HIDE
                :: IS_READY(slot, id) && owner[slot] != 0 -> then = BEGIN_WAIT
                :: else -> then = DONE
                fi;
                step = BEGIN_UNLOCK }
        STEP(BEGIN_UNLOCK)
                mutex[slot] = 0;
                if
                :: then == DONE -> then = 0; finish()
                :: else -> back()
                fi }
        STEP_IF(BEGIN_WAIT, owner[slot] == 0 || owner[slot] == DEAD) await_owner(slot, BEGIN_LOCK) }
        STEP(HIDE) pinned[slot] = false; removed[slot] = true; step = END }
        STEP(END) set_word(slot, READY, 0, false); call(KEPT_WORD, slot, id, DONE) }

        /* Collect, if nothing keeps it. */
        STEP(KEPT_WORD) kept_if(!IS_READY(at, seen) || owner[at] != 0, KEPT_PIN) }
        STEP(KEPT_PIN) kept_if(pinned[at], KEPT_HOLDS) }
        STEP(KEPT_HOLDS) kept_if(holds[at] != 0, KEPT_WITNESS) }
        STEP(KEPT_WITNESS) kept_if(at == PARENT && witness && link, (mutex[at] == me -> DOOM : COLLECT_LOCK)) }
        STEP_IF(COLLECT_LOCK, MAY_LOCK(at)) mutex[at] = me; step = KEPT_WORD }
        STEP(DOOM) doomed[at] = true; step = (at == PARENT -> SEARCH : DECIDE) }
        STEP(SEARCH) witness = link; doomed[at] = doomed[at] && !link; step = (link -> COLLECT_UNLOCK : DECIDE) }
        STEP(DECIDE)
                if
#ifndef WITHOUT_DOOMED_CHECK
                :: !doomed[at]
#endif
                :: else -> set_word(at, DYING, me, false)
                fi;
                step = COLLECT_UNLOCK }
        STEP(COLLECT_UNLOCK)
                mutex[at] = 0;
                if
                :: state[at] == DYING && owner[at] == me -> step = DELETE
                :: else -> back()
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
        STEP_IF(ADOPT_LOCK, MAY_LOCK(at)) mutex[at] = me; step = ADOPT }
        STEP(ADOPT)
                if
                :: generation[at] == seen && owner[at] == DEAD -> set_word(at, state[at], me, false)
                :: else
                fi;
                step = ADOPT_UNLOCK }
        STEP(ADOPT_UNLOCK)
                mutex[at] = 0;
                if
                :: owner[at] == me -> step = RECOVER
                :: else -> back()
                fi }
        STEP(RECOVER)
                if
                :: state[at] == READY -> set_word(at, READY, 0, false); step = KEPT_WORD
                :: else -> state[at] = DYING; step = DELETE
                fi }

        /* One pass over the slots, after a death. */
        STEP(SWEEP) id = generation[slot]; await_owner(slot, SWEEP_HOLDS) }
        STEP(SWEEP_HOLDS) step = (IS_READY(slot, id) && (holds[slot] & BIT(DEAD)) -> DEAD_LOCK : SWEEP_COLLECT) }
        STEP_IF(DEAD_LOCK, MAY_LOCK(slot)) mutex[slot] = me; step = DEAD_DROP }
        STEP(DEAD_DROP)
                holds[slot] = holds[slot] & ~(IS_READY(slot, id) -> BIT(DEAD) : 0);
                mutex[slot] = 0; step = SWEEP_COLLECT }
        STEP(SWEEP_COLLECT)
                if
                :: slot == PARENT -> call(KEPT_WORD, PARENT, 0, SWEEP); slot = CHILD
                :: else -> call(KEPT_WORD, CHILD, id, DONE)
                fi }

        /* Die, and leave all as it is. A new client, which sweeps, takes this one's place. */
        :: d_step { step != DONE && n_dead < DEATHS ->
                for (at : PARENT .. CHILD) {
                        owner[at] = (owner[at] == me -> DEAD : owner[at]);
                        mutex[at] = (mutex[at] == me -> DEAD : mutex[at]);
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
                        run client((choice == 0 -> RESERVE : (choice <= 2 -> GET : REMOVE)), (choice + 1) % 2)
                };
                i = 0; choice = 0
        }
}
