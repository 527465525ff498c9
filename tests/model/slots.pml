/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Three clients make one call each on a parent, its child and a mount of the child. They may die or stop at any
 * step, and their waits may time out. Each step is one access to the segment. Locking a mutex is joined to the
 * step after it and unlocking to the step before, which hides no interleaving. README.md maps the steps to the
 * code, and says what the definitions choose.
 */

/* The bits of CALLS. */
#define CREATE 1
#define GET_PARENT 2
#define GET_CHILD 4
#define REMOVE_PARENT 8
#define REMOVE_CHILD 16
#define REMOVE_UNUSED_PARENT 32
#define REMOVE_UNUSED_CHILD 64
#define REMOVE_CHILDLESS 128
#define MOUNT_CHILD 256
#define TAKE_NAME 512
#define UPKEEP 1024

/* The bits of STARTS. */
#define NO_CHILD 1
#define PINNED_CHILD 2
#define CHILD_KEEPS_PARENT 4 /* as an image's layer keeps the one below */
#define CRASHED_JOB 8        /* a dead client has an ephemeral child mounted */
#define CRASHED_MOUNT 16     /* a dead client has a pinned child mounted */

/* The values of WITHOUT. */
#define DYING_CHECK 1
#define DOOMED_CHECK 2
#define HOLD_WAITS_FOR_REMOVAL 3
#define LINK_WAITS_FOR_REMOVAL 4
#define BURIAL_BY_NAME 5
#define UNWANTED_CHECK 6
#define VACANCY_CHECK 7
#define VISITOR_COUNT 8
#define SWEEP_REQUEST 9

#ifndef WITHOUT
#define WITHOUT 0
#endif
#ifndef DEATHS
#define DEATHS 0
#endif
#ifndef STOPS
#define STOPS 0
#endif
#ifndef IMPATIENT
#define IMPATIENT 0
#endif

#define PARENT 0
#define CHILD 1
#define MOUNT 2

/*
 * Clients are 1 to 3, and LAST opens the store after them. Nothing tells one dead client from another, so all of
 * them are DEAD. NOBODY owns what a living client has abandoned.
 */
#define LAST 4
#define DEAD 5
#define NOBODY 6
#define BIT(client) (1 << (client))
#define LIVING (BIT(1) | BIT(2) | BIT(3) | BIT(LAST))
#define BY_MOUNT 1

mtype = { FREE, RESERVED, READY, DYING };
mtype = {
        RESERVE, LINK, LINK_WORD, LINK_FLAGS, LINK_AGAIN, UNLINK, UNLINK_TO_WAIT, LINK_WAIT, CONDEMN, FILL,
        OWN_HOLD, PUBLISH, CREATED,
        GET, GET_VISIT, GET_STATE, GET_FLAGS, GET_HOLD, GET_UNLOCK, GET_WAITED, RELEASE,
        REMOVE, CHECK_HOLDS, CHECK_CHILDREN, HIDE,
        MOUNT_RESERVE, MOUNT_HOLD, MOUNT_PUBLISH, MOUNTED, UNMOUNT,
        NAME, TEND_CHILD, NAME_AGAIN, WANTED_HOLDS, WANTED_MOUNT, CLEAR_CHILD, CLEAR_WAITED, NAME_TAKEN,
        BEGIN, WAIT, END, FAIL,
        KEPT_WORD, KEPT_PIN, KEPT_HOLDS, KEPT_WITNESS, COLLECT, DOOM, SEARCH, DECIDE,
        DELETE, DETACH, ABANDON, DELETE_FILES, DROP_LINK, FREE_SLOT, FREE_LINKED,
        REAP, ADOPT, RECOVER, DROP_DEAD,
        SWEEP, SWEEP_NEXT, SWEEP_FAILED,
        DONE
};

/* A slot's word. */
mtype state[3];
byte generation[3], owner[3];
bool removing[3], doomed[3];

/* The rest of a slot. `holds` has a bit for each client. Only the child links, and only to the parent. */
byte mutex[3], holds[3];
bool pinned[3], removed[3];
bool link, witness;
byte visitors; /* of the child's slot, which alone is reused */

/* These are counts in the code. Here, a bit for each sweep says that it began after the last request, or death. */
bool requested, unburied;
byte serves, buries;

/* Only for the assertions. */
bool files[2], parent_in_use, child_was_wanted;
byte mutex_generation; /* of the child that the holder of its slot's mutex came for, plus 1 */
byte n_dead, n_done, stopped;

#define IS_READY (generation[at] == seen && state[at] == READY)
#define IS_KEPT_BY_WORD (!IS_READY || owner[at] != 0)
#define IS_ORPHAN (generation[at] == seen && (owner[at] == DEAD || owner[at] == NOBODY))
#define IS_HELD_BY_DEAD (IS_READY && (holds[at] & BIT(DEAD)))
#define NAMES_DEAD(s) (owner[s] == DEAD || (state[s] == READY && (holds[s] & BIT(DEAD))))
#define ANY_NAMES_DEAD (NAMES_DEAD(PARENT) || NAMES_DEAD(CHILD) || NAMES_DEAD(MOUNT))
#define CHILD_SHOWS (state[CHILD] != DYING && !removed[CHILD])

/* A call gives up only on a client that never resumes. A sweep has 2 ms, and may give up on anyone. */
#define GIVES_UP_ON(client) \
        (client != 0 && client <= LAST && (client == stopped || (IMPATIENT && purpose == UPKEEP)))

/* Spin's own report of unreached code does not look into a d_step. This is no part of the state. */
hidden byte reached_lines[1000];

inline reach(line)
{
        if
        :: !reached_lines[line] -> reached_lines[line] = true; printf("reached line %d\n", line)
        :: else
        fi
}

#define STEP_IF(name, condition) :: d_step { step == name && (condition) -> reach(__LINE__);
#define STEP(name) STEP_IF(name, true)
#define STEP_LOCKED(name) STEP_IF(name, mutex[at] == 0)

/* A wait for a mutex ends only on a client that came for the same entry, and not for its slot's last. */
#define STEP_TIMED_OUT(name) \
        STEP_IF(name, GIVES_UP_ON(mutex[at])) \
        assert(at != CHILD || mutex_generation == 0 || mutex_generation > seen);

/* A smaller state is checked sooner. */
#if (CALLS & MOUNT_CHILD) || STARTS >= CRASHED_JOB
#define STACK_SIZE 4
#else
#define STACK_SIZE 2
#endif

typedef frame {
        mtype next, on_failure;
        byte slot, id
};

inline set_word(s, new_state, new_owner, to_remove)
{
        state[s] = new_state; owner[s] = new_owner; removing[s] = to_remove; doomed[s] = false
}

inline jump(to, new_at, new_seen)
{
        seen = new_seen; at = new_at; step = to
}

/* Calls the steps from `first` on for the slot `s`, whose generation was `g`. */
inline call(first, s, g, then, otherwise)
{
        stack[depth].next = then; stack[depth].on_failure = otherwise;
        stack[depth].slot = at; stack[depth].id = seen;
        depth++;
        jump(first, s, g)
}

/* Returns to the caller, or ends the call. */
inline leave(success)
{
        if
        :: depth == 0 -> jump(DONE, 0, 0); purpose = 0
        :: else ->
                depth--;
                step = (success -> stack[depth].next : stack[depth].on_failure);
                at = stack[depth].slot; seen = stack[depth].id;
                stack[depth].next = 0; stack[depth].on_failure = 0; stack[depth].slot = 0; stack[depth].id = 0
        fi
}

inline unlock(s)
{
        mutex_generation = (s == CHILD && mutex[s] == me -> 0 : mutex_generation);
        mutex[s] = (mutex[s] == me -> 0 : mutex[s])
}

inline request_sweep()
{
        requested = requested || WITHOUT != SWEEP_REQUEST; serves = 0
}

/* A slot is asked whether it is kept twice: without its mutex, and then with it. */
inline kept_if(condition, then)
{
        if
        :: !(condition) -> step = then
        :: else -> unlock(at); leave(true)
        fi
}

/* `purpose` is the call where its steps differ by that, and otherwise 0, which makes more states alike. */
proctype client(byte me; short purpose; mtype step; byte at)
{
        byte seen, depth; /* `at` is the slot that the step is about, and `seen` its generation when found */
        frame stack[STACK_SIZE];

        do
        /* Create the child. If its slot is not vacant, the code takes another. */
        STEP(RESERVE)
                if
                :: state[CHILD] == FREE && (WITHOUT == VACANCY_CHECK || (mutex[CHILD] == 0 && visitors == 0)) ->
                        generation[CHILD]++; seen = generation[CHILD];
                        set_word(CHILD, RESERVED, me, false); step = LINK
                :: else -> leave(false)
                fi }
        STEP(LINK) link = true; step = LINK_WORD }
        STEP(LINK_WORD)
                doomed[PARENT] = false;
                step = (state[PARENT] != READY -> UNLINK :
                        (removing[PARENT] && WITHOUT != LINK_WAITS_FOR_REMOVAL -> UNLINK_TO_WAIT : LINK_FLAGS)) }
        STEP(LINK_FLAGS) step = (removed[PARENT] -> UNLINK : LINK_AGAIN) }
        STEP(LINK_AGAIN) step = (state[PARENT] == READY -> FILL : UNLINK) }
        STEP(UNLINK) link = false; call(KEPT_WORD, PARENT, 0, CONDEMN, CONDEMN) }
        STEP(UNLINK_TO_WAIT) link = false; call(KEPT_WORD, PARENT, 0, LINK_WAIT, LINK_WAIT) }
        STEP(LINK_WAIT) call(WAIT, PARENT, 0, LINK, CONDEMN) }
        STEP(CONDEMN) state[at] = DYING; step = DELETE }
        :: atomic { step == FILL ->
                assert(files[PARENT]);
                parent_in_use = true; files[CHILD] = true; step = OWN_HOLD;
                if
                :: pinned[CHILD] = true
                :: skip /* ephemeral */
                fi }
        STEP_LOCKED(OWN_HOLD) holds[CHILD] = BIT(me); step = PUBLISH }
        STEP_TIMED_OUT(OWN_HOLD) step = CONDEMN }
        STEP(PUBLISH) state[CHILD] = READY; step = CREATED }
        STEP(CREATED) set_word(CHILD, READY, 0, false); step = RELEASE }

        /* Get and release. Visitors matter only in a slot that is reused. */
#define GET_FIRST (at == CHILD && (CALLS & CREATE) -> GET_VISIT : GET_STATE)
        STEP(GET)
                if
                :: state[at] == READY && !removed[at] -> seen = generation[at]; step = GET_FIRST
                :: else -> leave(false)
                fi }
        STEP(GET_VISIT)
                if
                :: generation[at] == seen && state[at] != FREE ->
                        visitors = visitors | (WITHOUT != VISITOR_COUNT -> BIT(me) : 0);
                        step = GET_STATE
                :: else -> leave(false)
                fi }
        STEP_LOCKED(GET_STATE)
                visitors = visitors & ~BIT(me);
                if
                :: IS_READY && removing[at] && WITHOUT != HOLD_WAITS_FOR_REMOVAL ->
                        call(WAIT, at, seen, GET_WAITED, FAIL)
                :: else ->
                        mutex[at] = me;
                        mutex_generation = (at == CHILD && STOPS -> seen + 1 : mutex_generation);
                        step = (IS_READY || WITHOUT == DYING_CHECK -> GET_FLAGS : GET_UNLOCK)
                fi }
        STEP_TIMED_OUT(GET_STATE) visitors = visitors & ~BIT(me); leave(false) }
        STEP(GET_WAITED) call(KEPT_WORD, at, seen, GET_FIRST, GET_FIRST) }
        STEP(GET_FLAGS) step = (removed[at] -> GET_UNLOCK : GET_HOLD) }
        STEP(GET_UNLOCK) unlock(at); leave(false) }
        STEP(GET_HOLD)
                holds[at] = holds[at] | BIT(me); unlock(at);
                child_was_wanted = child_was_wanted || (at == CHILD && (CALLS & TAKE_NAME));
                step = (purpose == MOUNT_CHILD -> MOUNT_RESERVE : RELEASE) }
        STEP(RELEASE)
                assert(IS_READY && files[at]);
                holds[at] = holds[at] & ~BIT(me); step = KEPT_WORD }

        /* Remove. HIDE comes a flush after the checks, which must still be true then. */
        STEP(REMOVE)
                if
                :: state[at] == READY && !removed[at] -> seen = generation[at]; call(BEGIN, at, seen, CHECK_HOLDS, FAIL)
                :: else -> leave(false)
                fi }
#define ONLY_UNUSED (purpose & (REMOVE_UNUSED_PARENT | REMOVE_UNUSED_CHILD))
#define ONLY_CHILDLESS (purpose & (REMOVE_UNUSED_PARENT | REMOVE_CHILDLESS))
        STEP(CHECK_HOLDS)
                step = (holds[at] & (ONLY_UNUSED -> 255 : BY_MOUNT) -> END : (ONLY_CHILDLESS -> CHECK_CHILDREN : HIDE)) }
        STEP(CHECK_CHILDREN) step = (link && CHILD_SHOWS -> END : HIDE) }
        STEP(HIDE)
                assert(!ONLY_UNUSED || holds[at] == 0);
                assert(!ONLY_CHILDLESS || !files[CHILD] || !CHILD_SHOWS);
                pinned[at] = false; removed[at] = true; step = END }

        /* With a handle on the child, mount it, and end the mount as closing the store does. */
        STEP(MOUNT_RESERVE)
                if
                :: state[MOUNT] == FREE && generation[MOUNT] == 0 ->
                        generation[MOUNT] = 1; set_word(MOUNT, RESERVED, me, false);
                        call(MOUNT_RESERVE, MOUNT, 1, RELEASE, RELEASE);
                        call(BEGIN, CHILD, generation[CHILD], MOUNT_HOLD, CONDEMN)
                :: else -> step = RELEASE
                fi }
        STEP(MOUNT_HOLD) holds[CHILD] = holds[CHILD] | BY_MOUNT; step = MOUNT_PUBLISH }
        STEP(MOUNT_PUBLISH)
                holds[MOUNT] = BIT(me); state[MOUNT] = READY;
                call(END, CHILD, generation[CHILD], MOUNTED, MOUNTED) }
        STEP(MOUNTED) set_word(MOUNT, READY, 0, false); step = UNMOUNT }
        STEP(UNMOUNT) holds[MOUNT] = 0; step = KEPT_WORD }

        /* Ask for the child's name. Only a child that somebody wanted may be a reason to refuse. */
        STEP(NAME) call(REAP, MOUNT, generation[MOUNT], TEND_CHILD, TEND_CHILD) }
        STEP(TEND_CHILD) call(REAP, CHILD, 0, NAME_AGAIN, NAME_AGAIN) }
        STEP(NAME_AGAIN)
                if
                :: state[CHILD] == FREE || removed[CHILD] -> leave(true)
                :: state[CHILD] == DYING -> call(WAIT, CHILD, 0, NAME_AGAIN, FAIL)
                :: else -> step = (pinned[CHILD] || WITHOUT == UNWANTED_CHECK -> NAME_TAKEN : WANTED_HOLDS)
                fi }
        STEP(WANTED_HOLDS)
                step = (holds[CHILD] & LIVING -> NAME_TAKEN : (holds[CHILD] & BY_MOUNT -> WANTED_MOUNT : CLEAR_CHILD)) }
        STEP(WANTED_MOUNT)
                if
                :: holds[MOUNT] & LIVING -> step = NAME_TAKEN
                :: else -> call(WAIT, MOUNT, generation[MOUNT], CLEAR_WAITED, FAIL)
                fi }
        STEP(CLEAR_WAITED) call(DROP_DEAD, MOUNT, generation[MOUNT], CLEAR_CHILD, FAIL) }
        STEP(CLEAR_CHILD)
                call(DROP_DEAD, CHILD, 0, NAME_AGAIN, FAIL);
                call(WAIT, CHILD, 0, DROP_DEAD, FAIL) }
        STEP(NAME_TAKEN) assert(child_was_wanted); leave(false) }

        /* Become the owner, wait for the owner, and give up ownership. */
        STEP_IF(BEGIN, mutex[at] == 0 || IS_KEPT_BY_WORD)
                if
                :: IS_READY && owner[at] == 0 ->
                        set_word(at, READY, me, stack[depth - 1].next == CHECK_HOLDS); leave(true)
                :: IS_READY && owner[at] != 0 -> call(WAIT, at, seen, BEGIN, FAIL)
                :: else -> leave(false)
                fi }
        STEP_TIMED_OUT(BEGIN) leave(false) }
        STEP_IF(WAIT, generation[at] != seen || owner[at] == 0) leave(true) }
        STEP_IF(WAIT, IS_ORPHAN) step = ADOPT }
        STEP_IF(WAIT, generation[at] == seen && GIVES_UP_ON(owner[at])) leave(false) }
        STEP(END) set_word(at, READY, 0, false); step = KEPT_WORD }
        STEP(FAIL) leave(false) }

        /* Collect, if nothing keeps it. */
        STEP(KEPT_WORD) kept_if(IS_KEPT_BY_WORD, KEPT_PIN) }
        STEP(KEPT_PIN) kept_if(pinned[at], KEPT_HOLDS) }
        STEP(KEPT_HOLDS)
                kept_if(holds[at] != 0, (at == PARENT -> KEPT_WITNESS : (mutex[at] == me -> DOOM : COLLECT))) }
        STEP(KEPT_WITNESS) kept_if(witness && link, (mutex[at] == me -> DOOM : COLLECT)) }
        STEP_LOCKED(COLLECT) mutex[at] = me; kept_if(IS_KEPT_BY_WORD, KEPT_PIN) }
        STEP_TIMED_OUT(COLLECT) request_sweep(); leave(purpose != TAKE_NAME) }
        STEP(DOOM) doomed[at] = true; step = (at == PARENT -> SEARCH : DECIDE) }
        STEP(SEARCH) witness = link; doomed[at] = doomed[at] && !link; kept_if(link, DECIDE) }
        STEP(DECIDE)
                unlock(at);
                if
                :: !doomed[at] && WITHOUT != DOOMED_CHECK -> leave(true)
                :: else -> set_word(at, DYING, me, false); step = DELETE
                fi }

        /* Delete. A mount first lets go of its layer, as that layer's owner, and a child then collects the parent. */
        STEP(DELETE)
                assert(owner[at] == me && (holds[at] & ~BIT(DEAD)) == 0);
                if
                :: at == MOUNT && (holds[CHILD] & BY_MOUNT) -> call(BEGIN, CHILD, generation[CHILD], DETACH, ABANDON)
                :: at == MOUNT && !(holds[CHILD] & BY_MOUNT) -> step = FREE_SLOT
                :: else -> step = DELETE_FILES
                fi }
        STEP(DETACH)
                assert(files[CHILD]);
                holds[CHILD] = holds[CHILD] & ~BY_MOUNT;
                call(END, CHILD, generation[CHILD], FREE_SLOT, FREE_SLOT) }
        STEP(ABANDON) owner[at] = NOBODY; request_sweep(); leave(false) }
        STEP(DELETE_FILES)
                assert(at == CHILD || !parent_in_use);
                files[at] = false;
                parent_in_use = parent_in_use && at != CHILD;
                step = (at == CHILD && link -> DROP_LINK : FREE_SLOT) }
        STEP(DROP_LINK) link = false; step = FREE_LINKED }
        :: d_step { step == FREE_SLOT || step == FREE_LINKED ->
                holds[at] = 0; pinned[at] = false; removed[at] = false; witness = witness && at != PARENT;
                set_word(at, FREE, 0, false);
                if
                :: step == FREE_LINKED -> jump(KEPT_WORD, PARENT, 0)
                :: else -> leave(true)
                fi }

        /* Clean up one slot: take a dead owner's place, drop the holds of the dead, and collect. */
        STEP(REAP)
                if
                :: IS_ORPHAN -> call(ADOPT, at, seen, DROP_DEAD, FAIL)
                :: else -> step = DROP_DEAD
                fi }
        STEP_LOCKED(ADOPT)
                if
                :: IS_ORPHAN -> set_word(at, state[at], me, false); step = RECOVER
                :: else -> leave(true)
                fi }
        STEP_TIMED_OUT(ADOPT) leave(false) }
        STEP(RECOVER)
                if
                :: state[at] == READY -> set_word(at, READY, 0, false); step = KEPT_WORD
                :: else -> state[at] = DYING; step = DELETE
                fi }
        STEP_IF(DROP_DEAD, mutex[at] == 0 || !IS_HELD_BY_DEAD)
                holds[at] = holds[at] & ~(IS_READY -> BIT(DEAD) : 0); step = KEPT_WORD }
        STEP_IF(DROP_DEAD, IS_HELD_BY_DEAD && GIVES_UP_ON(mutex[at])) leave(false) }

        /* One pass over the slots. */
        STEP(SWEEP)
                serves = serves | (requested -> BIT(me) : 0); buries = buries | (unburied -> BIT(me) : 0);
                if
                :: requested || unburied -> call(REAP, PARENT, 0, SWEEP_NEXT, SWEEP_FAILED)
                :: else -> leave(true)
                fi }
        STEP(SWEEP_FAILED)
                serves = serves & ~BIT(me);
                buries = buries & ~(NAMES_DEAD(at) || WITHOUT == BURIAL_BY_NAME -> BIT(me) : 0);
                step = SWEEP_NEXT }
        STEP(SWEEP_NEXT)
                if
                :: at == PARENT || (at == CHILD && state[MOUNT] != FREE) ->
                        visitors = (state[CHILD] == FREE && (buries & BIT(me)) -> 0 : visitors);
                        at++;
                        call(REAP, at, generation[at], SWEEP_NEXT, SWEEP_FAILED)
                :: else ->
                        assert(!(buries & BIT(me)) || !ANY_NAMES_DEAD);
                        unburied = unburied && !(buries & BIT(me));
                        requested = requested && !(serves & BIT(me));
                        buries = (unburied -> buries : 0); serves = (requested -> serves : 0);
                        leave(true)
                fi }

        /* Die, and leave all as it is but the mutex, which is robust. A new client comes, and sweeps. */
        :: d_step { step != DONE && me != LAST && n_dead < DEATHS ->
                for (at : PARENT .. MOUNT) {
                        owner[at] = (owner[at] == me -> DEAD : owner[at]);
                        unlock(at);
                        holds[at] = (holds[at] & BIT(me) -> holds[at] & ~BIT(me) | BIT(DEAD) : holds[at])
                };
                visitors = (visitors & BIT(me) -> visitors & ~BIT(me) | BIT(DEAD) : visitors);
                do
                :: depth > 0 -> leave(false)
                :: else -> break
                od;
                n_dead++; unburied = true; buries = 0; serves = serves & ~BIT(me);
                purpose = (IMPATIENT -> UPKEEP : 0); jump(SWEEP, PARENT, 0) }

        /* Stop, and never resume. */
        :: d_step { step != DONE && me != LAST && STOPS && stopped == 0 ->
                stopped = me; buries = buries & ~BIT(me); serves = serves & ~BIT(me);
                do
                :: step != DONE -> leave(false)
                :: else -> break
                od;
                skip }

        :: atomic { step == DONE -> n_done++; break }
        od
}

#define SLOT_OF(purpose) \
        (purpose & (GET_PARENT | REMOVE_PARENT | REMOVE_UNUSED_PARENT | REMOVE_CHILDLESS) -> PARENT : CHILD)

init
{
        short choice = 1;
        byte i;

        atomic {
                if
                :: STARTS & NO_CHILD -> i = NO_CHILD
                :: STARTS & PINNED_CHILD -> i = PINNED_CHILD
                :: STARTS & CHILD_KEEPS_PARENT -> i = CHILD_KEEPS_PARENT
                :: STARTS & CRASHED_JOB -> i = CRASHED_JOB
                :: STARTS & CRASHED_MOUNT -> i = CRASHED_MOUNT
                fi;

                state[PARENT] = READY; files[PARENT] = true; pinned[PARENT] = i != CHILD_KEEPS_PARENT;
                state[CHILD] = FREE; state[MOUNT] = FREE;
                if
                :: i != NO_CHILD ->
                        state[CHILD] = READY; files[CHILD] = true; link = true; parent_in_use = true;
                        pinned[CHILD] = i != CRASHED_JOB; child_was_wanted = pinned[CHILD] && (CALLS & TAKE_NAME)
                :: else
                fi;
                if
                :: i & (CRASHED_JOB | CRASHED_MOUNT) ->
                        state[MOUNT] = READY; generation[MOUNT] = 1; unburied = true;
                        holds[MOUNT] = BIT(DEAD); holds[CHILD] = BIT(DEAD) | BY_MOUNT
                :: else
                fi;

                /* Clients are alike, so their calls are chosen in order. */
                for (i : 1 .. 3) {
                        do
                        :: CALLS >= 2 * choice -> choice = 2 * choice
                        :: CALLS & choice -> break
                        od;
                        if
                        :: choice == CREATE -> run client(i, 0, RESERVE, CHILD)
                        :: choice & (GET_PARENT | GET_CHILD) -> run client(i, 0, GET, SLOT_OF(choice))
                        :: choice & (REMOVE_PARENT | REMOVE_CHILD) -> run client(i, 0, REMOVE, SLOT_OF(choice))
                        :: choice == MOUNT_CHILD -> run client(i, choice, GET, CHILD)
                        :: choice == TAKE_NAME -> run client(i, choice, NAME, CHILD)
                        :: choice == UPKEEP -> run client(i, choice, SWEEP, PARENT)
                        :: else -> run client(i, choice, REMOVE, SLOT_OF(choice))
                        fi
                };
                i = 0; choice = 0
        };

        atomic { n_done == 3 -> run client(LAST, UPKEEP, SWEEP, PARENT) };

        /* The dead are buried unless a slot names them. If all clients have ended, what is left is wanted. */
        atomic { n_done == 4 ->
                assert(!unburied || ANY_NAMES_DEAD);
                for (i : PARENT .. (stopped == 0 -> MOUNT : -1)) {
                        assert(owner[i] == 0 && holds[i] == 0 && link == (state[CHILD] == READY));
                        assert(state[i] == FREE || (i != MOUNT && files[i] && (pinned[i] || (i == PARENT && link))))
                } }
}
