# The toolbox with JupyterLab, for repo2docker. The build context is the repository.
ARG BASE=debian:trixie-slim
FROM ${BASE}
ARG DEBIAN_MIRROR
ARG CARGO_MIRROR
ARG PIP_INDEX_URL
COPY environments/install.sh environments/ca.cr[t] environments/liboqs.ta[r] /src/
RUN sh /src/install.sh system && sh /src/install.sh liboqs core
COPY . /src/pqlab/
RUN rm -f /src/pqlab/environments/ca.crt /src/pqlab/environments/liboqs.tar \
    && sh /src/pqlab/environments/install.sh lab \
    && if [ -s /src/ca.crt ]; then export PIP_CERT=/src/ca.crt; fi \
    && pip install --no-cache-dir --break-system-packages --ignore-installed --root-user-action=ignore /src/pqlab notebook \
    && rm -rf /src/*

ARG NB_USER=jovyan
ARG NB_UID=1000
ENV USER=${NB_USER} HOME=/home/${NB_USER} LANG=C.UTF-8
RUN useradd --create-home --uid ${NB_UID} ${NB_USER}
COPY --chown=${NB_UID}:${NB_UID} notebooks ${HOME}/notebooks
COPY --chown=${NB_UID}:${NB_UID} docs ${HOME}/docs
USER ${NB_USER}
WORKDIR ${HOME}
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--no-browser"]
