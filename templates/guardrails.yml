# Miracle's own rules. A repository adds to `protected_paths`, `commands`, `calls` and `bandit` under `guardrails` in its settings.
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

installers:
  pip: [install, download, wheel, index]
  pipx: [install, run]
  uv: [add, sync, lock, pip install, pip sync, pip compile, tool install, tool run, python install]
  uvx: ["*"]
  poetry: [add, install, update, lock]
  pdm: [add, install, update, sync]
  pipenv: [install, sync, update]
  conda: [install, create, update, env create]
  mamba: [install, create, update]
  micromamba: [install, create, update]
  npm: [install, i, add, ci, update]
  npx: [-y, --yes]
  pnpm: [install, i, add, update, dlx]
  yarn: [install, add, upgrade, dlx]
  bun: [install, add]
  go: [get, install *@*, mod download, mod tidy]
  cargo: [add, install, fetch, update]
  rustup: [install, update, toolchain install, component add]
  mvn: ["dependency:*"]
  gem: [install, update]
  bundle: [install, add, update]
  composer: [install, require, update]
  dotnet: [restore, add package]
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

# Python calls, by the name that they resolve to through the file's imports. `shell` stands for any call that passes shell=True.
calls:
  eval: high
  exec: high
  __import__: high
  shell: high
  os.system: high
  os.popen: high
  pty.spawn: high
  subprocess.getoutput: high
  subprocess.getstatusoutput: high
  asyncio.create_subprocess_shell: high

# Bandit's tests keep their own severity, except these.
bandit:
  B102: low  # This and the next four are covered by `calls`.
  B307: low
  B602: low
  B604: low
  B605: low
  B324: medium  # MD5 and SHA-1 mostly make cache keys.
  B701: medium  # Jinja often renders text that is not HTML.
