# Each topic's heading and method, in the order shown. The figures come from data/recorded/14-calibration.
# `python -m docs.generator` writes docs/calibration.md.
topics:
  tls:
    title: TLS
    method: >-
      Verified handshakes of X25519MLKEM768 with Ed25519 take turns with `openssl s_time` against `s_server`, with the same
      handshake through memory, and with one `openssl s_client` process for each handshake. A figure is the median of five runs.
      A whole call also starts a client and a server for each of its 20 rounds, makes five sets of keys, checks the link and
      learns from the rows, none of which `s_time` does.
  stacks:
    title: Stacks
    method: >-
      Each stack's handshake on the ideal link takes turns, in 20 blocks of 100, with the same library's handshake through
      memory, which has one thread and no sockets. A figure is the median of the blocks' differences. The target is 25% or
      0.15 ms, whichever is larger. Where a figure leaves out the sockets, it subtracts `socket_ms`, the kernel's work inside
      the socket calls.
    grid: "(?P<row>.+): (?P<column>.+)"
  programs:
    title: Programs
    method: >-
      nginx runs as [a user's program](programs.md) and as the lab's own server, in turns, for 40 rounds of 25 connections
      with X25519MLKEM768 and ECDSA-P256 on the ideal link. A figure is the ratio of the medians.
  primitives:
    title: Primitives
    method: >-
      The lab's median is divided by the time that `openssl speed`, liboqs's `speed_kem` and `speed_sig`, or hqc-kem's
      Criterion benchmark gives for the same operation. Both run at once on one core, five times. The references report means, so ML-DSA signing, whose median
      lies well below its mean, is compared by its mean.
  intervals:
    title: Intervals
    method: >-
      Default calls compare X25519MLKEM768 with x25519, 40 times over half an hour, starting with no history of the machine.
      One series is quiet, and in the other a busy neighbour comes and goes. The first table gives the share of the 95%
      intervals that hold the median of all calls. The second gives their median width over 3.92 standard deviations of the
      calls' values, which would be 1 for an exact interval.
    grid: "(?P<table>.+): (?P<column>\\w+), (?P<row>.+)"
  findings:
    title: Findings
    method: >-
      Real handshakes go through `pqlab.compare` at the 5% level, and no two comparisons share a sample. A false finding is a
      configuration that is called different from itself. The slowdown is a busy wait inside the client's timer, so no
      measured number is scaled.
  simulation:
    title: Simulation
    method: >-
      The statistics are applied to runs that are drawn at random from the rounds of recorded ones. Rounds are drawn
      independently, so this checks what happens within a run.
  regressions:
    title: Regressions
    method: >-
      [`pqlab diff --fail-over 10`](studies.md#comparing-two-runs) compares repeats of a study with four configurations, and
      then repeats in which the client spins for a fifth of the quickest median. All share one history of the machine, which
      starts empty.
  links:
    title: Links
    method: >-
      UDP probes measure round trips, and loss over 100,000 packets, whose target is the loss model's 99% interval. Transfers
      over UDP and TCP measure the bandwidth and the largest packet.
  slowdown:
    title: Slowdown
    grid: '(?P<row>.+), (?P<column>client|server): (?P<table>.+)'
    method: >-
      One side signs with RSA-4096, on a link of 150 ms. Ten handshakes start at once, so its one thread does ten times the work
      before the last ends. One handshake with a [slowdown](layers.md#a-slower-core) of 10 should take as long. Both times are
      less the round trip.
  overlap:
    title: Overlap
    method: >-
      Handshakes of X25519MLKEM768 with ML-DSA-65 at 10% loss run [overlapped](links.md#overlapping-handshakes), and then in
      sequence. Stalled means 200 ms or more. With ECDSA-P256, the handshakes that lose no packet at 0.001, 2 and 10% loss
      are also compared with a loss-free link's over 12 turns, and the figure is the ratio that is furthest from 1. Separate
      calls also differ by the machine's drift, which the ratio at 0.001% shows alone.
  model:
    title: Model
    method: >-
      These are the errors of [the model](accuracy.md#the-model) on algorithms, links and pages that it was not fitted to. A
      negative bias is a prediction that is too quick. The links are short or narrow, so that round trips do not swamp the rest.
      Under loss, p90 and p95 must be within 25%, or have waited for the same timer as was measured.
  load:
    title: HTTPS
    method: >-
      The layer holds 100 connections a second through a proxy for five minutes. Its times are set beside the client's own
      clock, and beside h2load, which verifies no certificate.
  quic:
    title: QUIC
    method: Calls with x25519 and ECDSA-P256 take turns with the same handshake over TCP.
  ssh:
    title: SSH
    method: >-
      The rate is over a whole call. The round trips that pass on a 100 ms link are set against those that the columns count,
      to which Nagle's algorithm adds up to two.
  vpn:
    title: OpenVPN
    method: The rate is over a whole call, with its set-up and the reading of its captures.
  ipsec:
    title: IPsec
    method: >-
      The rate is over a whole call, with its set-up and the reading of its captures. The round trips that pass on a 100 ms link
      are set against those that the columns count.
  captures:
    title: Captures
    method: >-
      Real HTTPS connections are repeated with shifted times and addresses, and read with their key log. The references are
      one bare tshark pass over the same fields, and pyshark.
  startup:
    title: Start-up
    method: This is how long a user waits once the toolbox exists.
  batch:
    title: Studies
    method: One job of `souvatzidaki` runs with no waits between its blocks, and all but its measuring calls is counted.
  storage:
    title: Storage
    method: A new process loads and summarises ten million generated samples.
