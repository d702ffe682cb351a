# One image serves as the template's launcher and as its workers. Build it from the root of the checkout.
FROM apache/beam_python3.11_sdk:2.79.0
COPY --from=gcr.io/dataflow-templates-base/python311-template-launcher-base:latest \
     /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

WORKDIR /template
COPY pyproject.toml setup.py README.md LICENSE ./
COPY beam_rda beam_rda
COPY pipelines pipelines
COPY templates templates
ARG EXTRAS=dataflow,kafka,kinesis,nats,opensearch,s3,dns,geo
RUN pip install --no-cache-dir ".[${EXTRAS}]" "apache-beam==2.79.0"

ARG ENTRY=templates/any_rda/main.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/$ENTRY
