# The default image of Cloche's Docker back end. With no checkout at hand:
#
#     cloche doctor --dockerfile | docker build --tag cloche-sandbox -
ARG BASE=debian:stable-slim
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl fonts-dejavu-core gcc libc6-dev nodejs tzdata \
        python3 python3-venv python3-matplotlib python3-numpy python3-openpyxl python3-pandas \
        python3-pil python3-requests python3-scipy \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /home/sandbox sandbox

# As numbers, since Cloche needs one more container to look up a name.
USER 10001:10001
