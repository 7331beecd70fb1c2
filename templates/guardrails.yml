# Miracle's own rules. A repository adds to `protected_paths` and `commands` under `guardrails` in its settings.
# Rules for one language, such as its package managers and risky calls, are in its package under bot/languages.
# Levels: low goes ahead, medium warns, high waits for approval, refused is never done.
format: 1

protected_paths:
  - .github/workflows
  - .github/actions
  - .github/miracle.yml
  - .github/miracle.yaml
  - .github/CODEOWNERS
  - docs/CODEOWNERS
  - /CODEOWNERS
  - /.gitmodules
  - .git

# A pattern is a program, then its first operands in order, and options that may stand anywhere. Each word is a glob.
commands:
  mkfs*: refused
  mkswap: refused
  wipefs: refused
  fdisk: refused
  parted: refused
  shutdown: refused
  reboot: refused
  halt: refused
  poweroff: refused
  killall5: refused
  git push: refused
  sudo: medium
  su: medium
  git reset --hard: medium
  git clean: medium
  chmod 777: medium

# Removing one of these folders, or changing the mode or owner of all that it holds, is refused.
system_folders: [/, /bin, /boot, /dev, /etc, /home, /lib, /lib64, /opt, /proc, /root, /sbin, /sys, /usr, /var]

# System package managers, and their subcommands that download.
installers:
  apt: [install, update, upgrade]
  apt-get: [install, update, upgrade]
  apk: [add, update]
  dnf: [install]
  yum: [install]
  brew: [install]

# Programs whose operands name an address.
fetchers: [curl, wget, http, https, aria2c, nc, ncat, netcat, telnet, ftp, ssh, ping]
# Programs whose operands are local paths, unless written as a URL or as host:path.
copiers: [git clone, git fetch, git pull, git ls-remote, scp, rsync]
