title: Is it the algorithm or the library?
description: >
  The same handshakes on OpenSSL, AWS-LC, rustls and Go: on the ideal link, with mutual TLS, resumed, and across a
  network. The first run builds the three further libraries, which takes about five minutes.
jobs:
  - notebook: 15-algorithm-or-library
    name: ideal link
    parts: 1
    parameters:
      n: 10000
      options: {rounds: 20}
  - notebook: 15-algorithm-or-library
    name: mutual
    parameters:
      n: 2000
      extras: false
      options: {mutual: true}
  - notebook: 15-algorithm-or-library
    name: resumed
    parameters:
      n: 2000
      extras: false
      options: {resumed: true}
  - notebook: 15-algorithm-or-library
    name: network
    parameters:
      n: 300
      extras: false
      link: {rtt_ms: 20, loss_pct: 1}
      options: {rounds: 10}
