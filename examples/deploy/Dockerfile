# Build from the repository's root: docker build -f examples/deploy/Dockerfile .
FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source && rm -r /source \
    && useradd --create-home desk
USER desk
WORKDIR /home/desk
CMD ["agentdesk", "serve", "--host", "0.0.0.0"]
