"""Yarn's Plug'n'Play, under which there is no node_modules."""

# Shell lines that give the commands after them the programs and the loader that Yarn gives to a script.
# The programs are copied, because Yarn deletes them when it exits.
THROUGH_YARN = """\
up=$PWD
while [ -n "$up" ] && [ ! -f "$up/.pnp.cjs" ]; do up=${up%/*}; done
if [ -n "$up" ] && programs=$(mktemp -d); then
  yarn exec sh -c 'cp "$BERRY_BIN_FOLDER"/* "$0" && printf %s "$NODE_OPTIONS" > "$0/.options"' "$programs" || exit
  NODE_OPTIONS=$(cat "$programs/.options")
  export NODE_OPTIONS PATH="$programs:$PATH"
fi
"""
