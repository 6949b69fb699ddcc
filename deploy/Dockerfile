# Built from the top of the checkout: docker build --file deploy/Dockerfile .
FROM python:3.11-slim-bookworm

# The client is for `gpuportal backup`. Bookworm's is version 15, as the server in compose.yaml is.
RUN apt-get update && apt-get install -y --no-install-recommends libnss-extrausers postgresql-client \
    && rm -rf /var/lib/apt/lists/*
# Jobs run under people's Unix accounts. Mount files named passwd and group in /var/lib/extrausers.
RUN sed -i -E 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.txt /src
RUN groupadd --system --gid 999 gpuportal \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /var/lib/gpuportal gpuportal

# By number, so that Kubernetes can tell that it is not root.
USER 999:999
ENV GPUPORTAL_DATA_DIR=/var/lib/gpuportal
VOLUME /var/lib/gpuportal
EXPOSE 8000
ENTRYPOINT ["gpuportal"]
CMD ["serve", "web", "--bind", "0.0.0.0:8000"]
