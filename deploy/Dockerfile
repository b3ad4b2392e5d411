# From the project's root: docker build -f deploy/Dockerfile -t failcast:0.1.0 .
FROM python:3.12-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
COPY deploy /source/deploy
RUN pip install --no-cache-dir "/source[live]"
USER 65532:65532
ENTRYPOINT ["failcast"]
