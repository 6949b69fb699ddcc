# Built from the top of the checkout: docker build --file deploy/Dockerfile .
FROM python:3.11-slim-bookworm

# For `gpuportal backup`. Bookworm's is version 15, as the server in compose.yaml is.
RUN apt-get update && apt-get install -y --no-install-recommends postgresql-client && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.txt /src
RUN useradd --system --create-home --home-dir /var/lib/gpuportal gpuportal

USER gpuportal
ENV GPUPORTAL_DATA_DIR=/var/lib/gpuportal
VOLUME /var/lib/gpuportal
EXPOSE 8000
ENTRYPOINT ["gpuportal"]
CMD ["serve", "web", "--bind", "0.0.0.0:8000"]
