# Serves a trained model. It has no TensorFlow, so it cannot train. See docs/install.md.
FROM python:3.12-slim AS build
RUN python -m venv /opt/recokit
COPY requirements-serving.txt /source/
RUN /opt/recokit/bin/pip install --no-cache-dir -r /source/requirements-serving.txt
COPY . /source/
RUN /opt/recokit/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.12-slim
COPY --from=build /opt/recokit /opt/recokit
RUN install -d -o 10001 -g 10001 /var/lib/recokit
USER 10001:10001
# All that it writes goes here, so the root may be read-only: SQLite's state, and the code that Numba compiles.
WORKDIR /var/lib/recokit
VOLUME /var/lib/recokit
ENV PATH=/opt/recokit/bin:$PATH NUMBA_CACHE_DIR=/var/lib/recokit/numba
EXPOSE 8000
ENTRYPOINT ["recokit"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
