# The image of hardened_autogen.py.
ARG BASE=python:3-slim
FROM ${BASE}
RUN useradd --create-home --uid 1500 agent
ENV ANALYSIS_IMAGE=1
USER agent
WORKDIR /workspace
