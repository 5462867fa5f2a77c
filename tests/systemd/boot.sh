#!/bin/sh
# The first process of a private set of namespaces. It starts a journal, and a user manager for a test user.
# Usage: boot.sh FOLDER UID
set -eu
folder=$1 uid=$2

ip link set lo up
mount -t cgroup2 none /sys/fs/cgroup
# These hide the machine's own manager and journal.
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /var/log
mkdir -p /run/systemd/system /run/systemd/journald.conf.d "/run/user/$uid"
chmod 700 "/run/user/$uid"

{ cat /etc/passwd; echo "painter:x:$uid:$uid::$folder/user:/bin/sh"; } >/run/passwd
mount --bind /run/passwd /etc/passwd
tr -d - </proc/sys/kernel/random/uuid >/run/machine-id
mount --bind /run/machine-id /etc/machine-id

printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nForwardToWall=no\n' >/run/systemd/journald.conf.d/test.conf
/lib/systemd/systemd-journald &
until [ -S /run/systemd/journal/stdout ]; do kill -0 $!; sleep 0.02; done

mkdir /sys/fs/cgroup/user
chown -R "$uid:$uid" /sys/fs/cgroup/user "/run/user/$uid" "$folder/user"
sh -c 'echo $$ >/sys/fs/cgroup/user/cgroup.procs && exec "$@"' - \
    setpriv --reuid "$uid" --regid "$uid" --clear-groups \
    env -i HOME="$folder/user" USER=painter XDG_RUNTIME_DIR="/run/user/$uid" PATH=/usr/bin:/bin \
    /lib/systemd/systemd --user &
wait $!
