# Classic syntax only: the Docker SDK has no BuildKit. pqlab adds ca.crt, and liboqs.tar if it has one, to the context.
ARG BASE=debian:trixie-slim
FROM ${BASE}
ARG DEBIAN_MIRROR
ARG CARGO_MIRROR
ARG PIP_INDEX_URL
COPY install.sh ca.cr[t] /src/
RUN sh /src/install.sh system
ARG LIBOQS=core
COPY install.sh liboqs.ta[r] /src/
RUN sh /src/install.sh liboqs ${LIBOQS}
COPY . /src/
RUN sh /src/install.sh lab && rm -rf /src/*
