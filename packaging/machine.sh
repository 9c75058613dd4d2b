# What the packages' scripts and the tarball's do to a machine. It is copied into each.

has_systemd() {
    [ -d /run/systemd/system ]
}

# Runs `systemctl --user` for each user who has a systemd. A user can stop their own, and that must
# not stop an installation.
for_each_user() {
    systemctl list-units --plain --no-legend --state=active 'user@*.service' |
        sed -n 's/^user@\([0-9]*\)\.service.*/\1/p' | while read -r uid; do
        timeout 10 systemctl --user --machine "$uid@" "$@" </dev/null >/dev/null 2>&1 || true
    done
}

reload_systemd_and_the_bus() {
    systemctl daemon-reload || true
    systemctl reload dbus.service 2>/dev/null || true
    for_each_user daemon-reload
}

# This ends every session. Stop the daemon first, or it would start workers again.
stop_workers() {
    systemctl stop 'pinfold-worker@*.socket' 'pinfold-worker@*.service' || true
    for_each_user stop pinfold-bus.service pinfold.socket pinfold.service
    rmdir /run/pinfold/workers /run/pinfold 2>/dev/null || true
}

# After an installation or an upgrade. The workers, which hold the sessions, stay.
restart_the_daemon() {
    reload_systemd_and_the_bus
    if systemctl --quiet is-enabled pinfoldd.service; then
        systemctl restart pinfoldd.service
    else
        systemctl try-restart pinfoldd.service || true
    fi
    ! systemctl --quiet --global is-enabled pinfold.socket || for_each_user start pinfold.socket
}

# Before the files under this prefix go. A hook that named a missing program would lock every agent out.
stop_enforcing() {
    "$1/bin/pinfold" enforce off >/dev/null || true
}

# Undoes all that an installation under this prefix has done, besides putting its files there.
take_off_the_machine() {
    stop_enforcing "$1"
    if has_systemd; then
        systemctl stop pinfoldd.socket pinfoldd.service || true
        stop_workers
    fi
    if command -v systemctl >/dev/null; then
        systemctl --quiet disable pinfoldd.service || true
        systemctl --quiet --global disable pinfold.socket || true
    fi
    remove_apparmor_profile
    "$1/bin/pinfold-shim" off --everyone >/dev/null || true
}

apparmor_profile=/etc/apparmor.d/pinfold

# An administrator's own profile of that name has no such line, and is left alone.
is_our_profile() {
    grep -qs '^# Installed with Pinfold' "$apparmor_profile"
}

# A parser before version 4 rejects the profile, and apparmor.service would then fail at every boot.
add_apparmor_profile() {
    [ ! -e "$apparmor_profile" ] || is_our_profile || return 0
    if [ -d "${apparmor_profile%/*}" ] &&
        apparmor_parser --skip-kernel-load --skip-cache "$1" >/dev/null 2>&1; then
        cp "$1" "$apparmor_profile"
        if aa-enabled --quiet 2>/dev/null; then
            apparmor_parser --replace --skip-cache "$apparmor_profile" || true
        fi
    else
        rm -f "$apparmor_profile"
    fi
}

remove_apparmor_profile() {
    is_our_profile || return 0
    if aa-enabled --quiet 2>/dev/null; then
        apparmor_parser --remove "$apparmor_profile" 2>/dev/null || true
    fi
    rm -f "$apparmor_profile" /var/cache/apparmor/*/pinfold
}
