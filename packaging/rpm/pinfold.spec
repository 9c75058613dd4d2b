# packaging/build fills this in, and stages the files.

# The programs are already stripped, and the manual pages compressed.
%global __os_install_post %{nil}
%global _build_id_links none

Name: pinfold
Version: @VERSION@
Release: 1
Summary: Sandbox supervisor for Claude Code and other commands
License: @LICENSE@
Requires: ca-certificates
Suggests: git

%description
Pinfold runs a command so that it works freely in one project and touches
nothing else. The daemon serves every user of a machine, under the
administrator's policy, and keeps an audit log.

%install
cp -a @ROOT@/. %{buildroot}

%post
. packaging/machine.sh
# The argument is 1 for a first installation, and more for an upgrade.
if [ "$1" = 1 ] && command -v systemctl >/dev/null; then
    systemctl --quiet enable pinfoldd.service || true
    systemctl --quiet --global enable pinfold.socket || true
fi
add_apparmor_profile /usr/share/pinfold/apparmor/pinfold
if has_systemd; then restart_the_daemon || true; fi

%preun
. packaging/machine.sh
# The argument is 0 for a removal, and more for an upgrade.
if [ "$1" = 0 ]; then take_off_the_machine /usr; fi

%postun
. packaging/machine.sh
if [ "$1" = 0 ] && has_systemd; then reload_systemd_and_the_bus; fi

%files -f @FILES@
%dir /usr/share/fish
%dir /usr/share/fish/vendor_completions.d
%dir /usr/share/zsh
%dir /usr/share/zsh/site-functions
%dir /etc/pinfold
%dir /etc/pinfold/policy.d
