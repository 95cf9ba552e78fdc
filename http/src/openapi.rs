//! The OpenAPI document of a table of routes.

use std::collections::BTreeMap;

use esker_client::ErrorCode;
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    failure::status_of,
    query::{Spelling, admits, choices},
    reply::JSON,
    route::Route,
};

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut replies =
        settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths: BTreeMap<_, Map<_, _>> = BTreeMap::new();
    for route in routes {
        let method = route.method.as_str().to_lowercase();
        paths.entry(route.path).or_default().insert(method, operation(route, &mut replies));
    }
    let mut schemas = replies.take_definitions(true);
    schemas.insert("Error".into(), error_schema());
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Esker",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Documents that change: filters, text and vector search, snapshots and \
                history. A token is needed if the daemon has any.",
        },
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {"Error": error_response()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, replies: &mut SchemaGenerator) -> Value {
    let header = |about| json!({"description": about, "schema": {"type": "string"}});
    let mut parameters = Vec::from_iter(route.parameter_names().map(path_parameter));
    let members = route.query_schema["properties"].as_object().into_iter().flatten();
    parameters.extend(members.map(|(name, schema)| {
        let required = route.query_schema["required"].as_array();
        query_parameter(name, schema, required.is_some_and(|all| all.iter().any(|it| it == name)))
    }));
    parameters.extend(route.request_headers.iter().map(|&(name, about)| {
        let mut parameter = header(about);
        (parameter["name"], parameter["in"]) = (name.into(), "header".into());
        parameter
    }));

    let content =
        route.replies.iter().map(|(kind, schema)| (kind, json!({"schema": schema(replies)})));
    let headers = route.reply_headers.iter().map(|&(name, about)| (name, header(about)));
    let error = json!({"$ref": "#/components/responses/Error"});
    let mut operation = json!({
        "operationId": route.about.0,
        "summary": route.about.1,
        "parameters": parameters,
        "responses": {
            (route.status.as_str()): {
                "description": route.status.canonical_reason(),
                "headers": BTreeMap::from_iter(headers),
                "content": BTreeMap::from_iter(content),
            },
            "4XX": error,
            "5XX": error,
        },
    });
    if route.method.is_safe() && route.request_headers.iter().any(|it| it.0 == "If-None-Match") {
        operation["responses"]["304"] = json!({"description": "Not Modified"});
    }
    if let Some((media_type, schema)) = &route.body {
        operation["requestBody"] = json!({"content": {*media_type: {"schema": schema}}});
    }
    operation
}

fn path_parameter(name: &str) -> Value {
    let about = match name {
        "collection" => "NAME, or NAMESPACE/NAME with its slash as %2F",
        "key" => "From 1 to 1,024 bytes, percent-encoded",
        "pin" => "The pin's name",
        _ => "A number from the collection's status",
    };
    let schema = json!({"type": "string", "minLength": 1});
    json!({"name": name, "in": "path", "required": true, "description": about, "schema": schema})
}

/// A query has no nulls, and spells only one of the forms that a body may have.
fn query_parameter(name: &str, schema: &Value, is_required: bool) -> Value {
    let narrowed = |schema: &Value, kind: &str| {
        let fitting = Vec::from_iter(choices(schema).into_iter().filter(|it| admits(it, kind)));
        let mut narrowed =
            if let [only] = fitting[..] { only.clone() } else { json!({"anyOf": fitting}) };
        narrowed["type"] = kind.into();
        if let Some(Value::Array(values)) = narrowed.get_mut("enum") {
            values.retain(|it| !it.is_null());
        }
        if let Value::Object(keywords) = &mut narrowed {
            keywords.retain(|name, it| name != "description" && !it.is_null());
        }
        narrowed
    };
    let mut parameter = json!({"name": name, "in": "query", "required": is_required});
    if let Some(about) = schema.get("description") {
        parameter["description"] = about.clone();
    }
    match Spelling::of(schema) {
        Spelling::Text => parameter["schema"] = narrowed(schema, "string"),
        Spelling::Flag => parameter["schema"] = narrowed(schema, "boolean"),
        Spelling::Number if admits(schema, "number") => {
            parameter["schema"] = narrowed(schema, "number")
        }
        Spelling::Number => parameter["schema"] = narrowed(schema, "integer"),
        Spelling::Repeated => {
            parameter["schema"] = narrowed(schema, "array");
            parameter["schema"]["items"] = json!({"type": "string"});
        }
        Spelling::Json => parameter["content"] = json!({JSON: {"schema": schema}}),
    }
    parameter
}

fn error_schema() -> Value {
    let code = |it: &ErrorCode| format!("{it} ({})", status_of(*it).as_u16());
    let codes = Vec::from_iter(ErrorCode::ALL.iter().map(code)).join(", ");
    json!({
        "type": "object",
        "required": ["error", "message"],
        "properties": {
            "error": {"type": "string", "description": format!("New codes may appear beside {codes}")},
            "message": {"type": "string", "description": "The cause, for a person"},
        },
    })
}

fn error_response() -> Value {
    let about =
        "Seconds to wait. Only a request that has changed nothing, and may yet succeed, gets it";
    json!({
        "description": "An error",
        "headers": {"Retry-After": {"description": about, "schema": {"type": "integer"}}},
        "content": {JSON: {"schema": {"$ref": "#/components/schemas/Error"}}},
    })
}
