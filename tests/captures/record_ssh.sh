#!/bin/sh
# Records ssh.pcapng.gz on loopback. Run as root in a network namespace of its own, with OpenSSH 10, Dropbear and dumpcap.
set -u
out=$(dirname "$(realpath "$0")")/ssh.pcapng.gz
cd "$(mktemp -d)" || exit
export HOME="$PWD"
ip link set lo up mtu 1500
ethtool -K lo tso off gso off
mkdir -p /run/sshd
for type in ed25519 ecdsa rsa; do ssh-keygen -q -N '' -C '' -t $type -f $type; done
/usr/sbin/sshd -D -f /dev/null -p 50022 -h "$PWD/ed25519" -h "$PWD/ecdsa" -h "$PWD/rsa" -o PerSourcePenalties=no \
    -o AuthorizedKeysFile="$PWD/ed25519.pub" -o StrictModes=no -o KexAlgorithms=+diffie-hellman-group-exchange-sha256 &
server=$!
dumpcap -q -i lo -w - >packets &
recorder=$!
sleep 2

visit() {
    ssh -n -F none -p 50022 -i ed25519 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
        -o KexAlgorithms="$1" -o HostKeyAlgorithms="$2" -c "$3" 127.0.0.1 echo hello
}
visit mlkem768x25519-sha256 ssh-ed25519 chacha20-poly1305@openssh.com
visit sntrup761x25519-sha512 rsa-sha2-512 aes128-gcm@openssh.com
visit ecdh-sha2-nistp256 ecdsa-sha2-nistp256 aes256-ctr
visit diffie-hellman-group-exchange-sha256 ssh-ed25519 aes256-gcm@openssh.com
dbclient -y -y -p 50022 127.0.0.1 true </dev/null # it guesses the method, wrongly, and is then refused a login
visit diffie-hellman-group1-sha1 ssh-ed25519 aes128-ctr # which the server does not offer

sleep 1
kill $server $recorder
wait
# By way of pcap, which has no place for the machine's name.
editcap -F nsecpcap packets - | editcap -F pcapng - - | gzip -n >"$out"
