# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# What the tests of the packages and of the ports share.
set -Eeuo pipefail
trap 'echo "Failed at ${BASH_SOURCE##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
export DEBIAN_FRONTEND=noninteractive

await() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline))
        sleep 0.2
    done
}

apt_get() {
    apt-get -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 "$@" &>apt.log || {
        cat apt.log >&2
        return 1
    }
}

service_pid() {
    systemctl show --value --property MainPID laminad
}

make_base_tar() {
    mkdir -p base/{bin,etc,tmp}
    cp /bin/busybox base/bin
    chroot base /bin/busybox --install -s /bin
    tar -C base -czf base.tar.gz .
}

main_job() {
    local tree
    laminactl "$@" import --tag base base.tar.gz >/dev/null
    laminactl "$@" create web base
    tree=$(laminactl "$@" mount web)
    echo hello >"$tree/etc/motd"
    [[ $(laminactl "$@" diff web) == *"A /etc/motd" ]]
    laminactl "$@" commit --tag app web >/dev/null
    laminactl "$@" export --format oci --compress zstd -o app.tar.zst app
    laminactl "$@" rm --force web app
    laminactl "$@" import app.tar.zst >/dev/null
    [[ $(laminactl "$@" run app -- cat /etc/motd) == hello ]]
    laminactl "$@" rm app
}

# Until told to stop, creates and mounts each layer while the one before is being removed.
churn() {
    local name=$1 round=0 tree remover
    shift
    laminactl "$@" create "$name-0" base
    until [[ -e stop ]]; do
        laminactl "$@" rm "$name-$round" &
        remover=$!
        laminactl "$@" create "$name-$((++round))" base
        tree=$(laminactl "$@" mount "$name-$round")
        echo "$round" >"$tree/etc/round"
        laminactl "$@" umount "$name-$round"
        [[ $(laminactl "$@" diff "$name-$round") == *"A /etc/round" ]]
        wait "$remover"
        echo "$round" >"rounds/$name"
    done
    laminactl "$@" rm "$name-$round"
}
