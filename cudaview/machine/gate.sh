# FIFO. Waits until a process opens it for a library, prints its own id, and holds that process until its input ends.
# Then it gives the start of a 32-bit ELF file, which the loader passes over, to look in the next folder.
gate=$1 held=$1.$$
exec 4<&0
(cat >/dev/null; [ -p "$held" ] || : <>"$gate") <&4 &
exec 3>"$gate"
mv "$gate" "$held" && mkfifo "$gate"
echo "held by $$"
wait
# The loader reads 832 bytes at once, and several processes may have come together.
for _ in 1 2 3 4 5 6 7 8; do for _ in 1 2 3 4 5 6 7 8; do printf '\177ELF\001%827s' ''; done; done >&3
rm -f "$held"
