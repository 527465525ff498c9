# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# Completion for bash. laminactl itself works out what fits.

_laminactl() {
    local cur prev words cword split word answer=() plain=()
    _init_completion -s -n : || return

    words=("${words[@]:0:cword}")
    if [[ $split == true ]]; then
        words+=("$prev")
    fi
    # Names are only ever unquoted and quoted here, never evaluated.
    for word in "${words[@]}" "$cur"; do
        word=${word#[\"\']}
        word=${word%[\"\']}
        [[ $word == \~/* ]] && word=$HOME${word#\~}
        plain+=("${word//\\/}")
    done
    mapfile -t answer < <(laminactl __complete -- "${plain[@]}" 2>/dev/null)

    case ${answer[0]-} in
    files) _filedir ;;
    directories) _filedir -d ;;
    words)
        COMPREPLY=()
        for word in "${answer[@]:1}"; do
            word=${word%$'\t'*}
            [[ $cur == [\"\']* ]] || printf -v word %q "$word"
            COMPREPLY+=("$word")
        done
        __ltrim_colon_completions "$cur"
        ;;
    esac
}

complete -F _laminactl laminactl
